import { type Command, isWild, NotModelled, type Part, type Redirection, type Word } from "./syntax";

const BLANKS = /(?:[ \t]|\\\n)*(?:#.*)?/y;
const LINES = /(?:\s|#.*)*/y;
const KEYWORD = /(?:if|for|while|case|[!{])(?=\s)/y;
const END_OF_LIST = /$|\)|;;|(?:then|elif|else|fi|do|done|esac|\})(?![^\s;)|&])/y;

class Parser {
  private at = 0;

  constructor(private readonly text: string) {}

  script(): Command {
    const body = this.list();
    this.expect(/$/y);
    return body;
  }

  private take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at += match[0].length;
    return match;
  }

  private token(pattern: RegExp): RegExpExecArray | null {
    this.take(BLANKS);
    return this.take(pattern);
  }

  private expect(pattern: RegExp): RegExpExecArray {
    const match = this.token(pattern);
    if (match) return match;
    throw new NotModelled(`expected ${pattern.source} at: ${this.text.slice(this.at, this.at + 80)}`);
  }

  private list(): Command {
    const items: Command[] = [];
    for (;;) {
      this.take(LINES);
      END_OF_LIST.lastIndex = this.at;
      if (END_OF_LIST.test(this.text)) return items.length === 1 ? items[0]! : { kind: "list", items };
      const body = this.andOr();
      items.push(this.token(/;(?!;)|&/y)?.[0] === "&" ? { kind: "background", body } : body);
    }
  }

  private listUntil(end: RegExp): Command {
    const body = this.list();
    this.expect(end);
    return body;
  }

  private andOr(): Command {
    let left = this.pipe();
    for (let match; (match = this.token(/(&&|\|\|)\s*/y));) {
      left = { kind: match[1] as "&&" | "||", left, right: this.pipe() };
    }
    return left;
  }

  private pipe(): Command {
    const items = [this.command()];
    while (this.token(/\|(?!\|)\s*/y)) items.push(this.command());
    return items.length === 1 ? items[0]! : { kind: "pipe", items };
  }

  private command(): Command {
    const redirections: Redirection[] = [];
    const body = this.compound() ?? this.simple(redirections);
    while (this.redirection(redirections));
    return redirections.length === 0 ? body : { kind: "redirected", body, redirections };
  }

  private compound(): Command | undefined {
    if (this.token(/\(/y)) return { kind: "subshell", body: this.listUntil(/\)/y) };
    const name = this.take(/(\w+)\(\)\s*/y)?.[1];
    if (name) return { kind: "function", name, body: this.command() };
    switch (this.take(KEYWORD)?.[0]) {
      case "!":
        return { kind: "not", body: this.pipe() };
      case "{":
        return this.listUntil(/\}/y);
      case "if":
        return this.branches();
      case "while":
        return { kind: "while", condition: this.listUntil(/do/y), body: this.listUntil(/done/y) };
      case "for":
        return this.loop();
      case "case":
        return this.choice();
      default:
        return undefined;
    }
  }

  private branches(): Command {
    const [condition, body] = [this.listUntil(/then/y), this.list()];
    const [next] = this.expect(/elif|else|fi/y);
    const otherwise = next === "elif" ? this.branches() : next === "else" ? this.listUntil(/fi/y) : undefined;
    return { kind: "if", condition, body, otherwise };
  }

  private loop(): Command {
    const name = this.expect(/(\w+) in/y)[1]!;
    const words: Word[] = [];
    for (let word; (word = this.word());) words.push(word);
    this.expect(/;?\s*do/y);
    return { kind: "for", name, words, body: this.listUntil(/done/y) };
  }

  private choice(): Command {
    const word = this.word()!;
    this.expect(/in/y);
    const arms = [];
    while (!this.take(/\s*esac/y)) {
      this.take(LINES);
      const patterns = [this.word()!];
      while (this.expect(/[|)]/y)[0] === "|") patterns.push(this.word()!);
      arms.push({ patterns, body: this.list() });
      this.take(/;;/y);
    }
    return { kind: "case", word, arms };
  }

  private simple(redirections: Redirection[]): Command {
    const start = this.at;
    const assignments: [string, Word][] = [];
    const words: Word[] = [];
    for (;;) {
      if (this.redirection(redirections)) continue;
      const name = words.length === 0 ? this.take(/([A-Za-z_]\w*)=/y)?.[1] : undefined;
      const parts = this.parts();
      if (name) assignments.push([name, parts]);
      else if (parts.length > 0) words.push(parts);
      else break;
    }
    if (this.at === start) this.expect(/a command/y);
    const texts = words.map((word) => word.map((part) => (part.kind === "text" && !isWild(part) ? part.text : null)));
    const literal = texts.flat().includes(null) ? undefined : texts.map((pieces) => pieces.join(""));
    return { kind: "simple", assignments, words, literal };
  }

  private redirection(into: Redirection[]): boolean {
    const [, descriptor, operator] = this.token(/(\d?)(>>|>&|>|<)/y) ?? [];
    if (!operator) return false;
    into.push({ descriptor: Number(descriptor || (operator === "<" ? 0 : 1)), operator, target: this.word()! });
    return true;
  }

  private word(): Word | undefined {
    this.take(BLANKS);
    const parts = this.parts();
    return parts.length > 0 ? parts : undefined;
  }

  private parts(plain: RegExp = /[^\s;&|<>()'"\\$`]+/y): Part[] {
    const parts: Part[] = [];
    for (let match; ;) {
      if ((match = this.take(plain))) parts.push({ kind: "text", text: match[0], isQuoted: false });
      else if ((match = this.take(/'([^']*)'|\\(.)/y))) {
        parts.push({ kind: "text", text: match[1] ?? match[2]!, isQuoted: true });
      } else if (this.take(/"/y)) parts.push(...this.quoted());
      else if (this.text[this.at] === "$") parts.push(this.expansion(false));
      else return parts;
    }
  }

  private quoted(): Part[] {
    const parts: Part[] = [];
    while (!this.take(/"/y)) {
      const match = this.take(/\\(["\\$`])|[^"\\$`]+|\\/y);
      parts.push(match ? { kind: "text", text: match[1] ?? match[0], isQuoted: true } : this.expansion(true));
    }
    return parts.length > 0 ? parts : [{ kind: "text", text: "", isQuoted: true }];
  }

  private expansion(isQuoted: boolean): Part {
    const expression = this.take(/\$\(\(([^()]*)\)\)/y)?.[1];
    if (expression) return { kind: "sum", expression, isQuoted };
    if (this.take(/\$\(/y)) return { kind: "output", body: this.listUntil(/\)/y), isQuoted };
    const [, plain, name, operator] = this.expect(/\$([A-Za-z_]\w*|[\d?$@!])|\$\{(\w+)(##?|%%?|:?-)?/y);
    if (plain) return { kind: "variable", name: plain, isQuoted };
    const operand = this.parts(/[^}'"\\$]+/y);
    this.expect(/\}/y);
    return { kind: "variable", name: name!, operator, operand, isQuoted };
  }
}

const KEPT = 3000;
const parsed = new Map<string, Command>();

export function parse(text: string): Command {
  if (parsed.size > KEPT) parsed.clear();
  return parsed.get(text) ?? parsed.set(text, new Parser(text).script()).get(text)!;
}
