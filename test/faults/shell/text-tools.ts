import { createHash } from "node:crypto";
import { operands } from "./file-tools";
import type { Program, Shell, Streams } from "./shell";
import { NotModelled } from "./syntax";

export const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

function linesOf(path: string | undefined, { input }: Streams, shell: Shell): string[] {
  const text = path === undefined ? input.text : shell.read(path);
  return text === "" ? [] : (text.endsWith("\n") ? text.slice(0, -1) : text).split("\n");
}

function print(lines: readonly string[], { out }: Streams): void {
  if (lines.length > 0) out(`${lines.join("\n")}\n`);
}

const basics = new Map<string, RegExp>();

/** A basic regular expression, in which brackets are text unless they are escaped. */
function basic(source: string): RegExp {
  if (!basics.has(source)) {
    basics.set(source, new RegExp(source.replace(/\\?[(){}+?|]/g, (piece) => piece[1] ?? `\\${piece}`)));
  }
  return basics.get(source)!;
}

const grep: Program = (args, io, shell) => {
  const at = args.includes("-e") ? args.indexOf("-e") + 1 : args.findIndex((arg) => !arg.startsWith("-"));
  const [flags, source, paths] = [
    args.slice(0, at).join(""),
    args[at]!,
    args.slice(at + 1).filter((arg) => arg !== "--"),
  ];
  if (/[^-acEeiqsvw]/.test(flags)) throw new NotModelled(`grep ${flags}`);
  const pattern = new RegExp(flags.includes("E") ? source : basic(source), flags.includes("i") ? "i" : "");
  const found = (paths.length > 0 ? paths : [undefined]).flatMap((path) =>
    linesOf(path, io, shell)
      .filter((line) => pattern.test(line) !== flags.includes("v"))
      .map((line) => (paths.length > 1 ? `${path}:${line}` : line)),
  );
  if (!flags.includes("q")) print(flags.includes("c") ? [String(found.length)] : found, io);
  return Number(found.length === 0);
};

const sed: Program = (args, io, shell) => {
  const [script, path] = operands(args) as [string, string?];
  const [verb, source, replacement, flags] = script.split(script[1]!) as [string, string, string, string];
  if (verb !== "s") throw new NotModelled(`sed ${script}`);
  const pattern = flags.includes("g") ? new RegExp(basic(source), "g") : basic(source);
  const lines = linesOf(path, io, shell).filter((line) => args[0] !== "-n" || basic(source).test(line));
  print(
    lines.map((line) => line.replace(pattern, replacement.replace(/\\(\d)/g, "$$$1"))),
    io,
  );
};

const cut: Program = (args, io, shell) => {
  const option = (name: string): string | undefined => args.find((arg) => arg.startsWith(name))?.slice(2);
  const [length, delimiter, fields] = [option("-c1")?.slice(2), option("-d")!, option("-f")?.split(",")];
  const pick = (all: string[]): string => fields!.map((field) => all[Number(field) - 1]).join(delimiter);
  const lines = linesOf(operands(args)[0], io, shell);
  print(
    lines.map((line) => (length ? line.slice(0, Number(length)) : pick(line.split(delimiter)))),
    io,
  );
};

export const TEXT_TOOLS: Readonly<Record<string, Program>> = {
  grep,
  sed,
  cut,
  cat: (paths, { input, out }, shell) =>
    out(paths.length > 0 ? paths.map((path) => shell.read(path)).join("") : input.text),
  wc: (_, { input, out }) => out(`${input.text.length}\n`),
  tail: ([, count, path], io, shell) =>
    print(linesOf(path, io, shell).slice(count!.startsWith("+") ? Number(count) - 1 : -Number(count)), io),
  sort(args, io, shell) {
    const lines = linesOf(undefined, io, shell).sort();
    print(args[0] === "-r" ? lines.reverse() : lines, io);
  },
  sha256sum(paths, { input, out }, shell) {
    if (paths.length === 0) out(`${sha256(input.text)}  -\n`);
    for (const path of paths) out(`${sha256(shell.read(path))}  ${path}\n`);
  },
  awk([program], io, shell) {
    const freeKiB = (): number => Number(linesOf(undefined, io, shell)[1]!.split(/\s+/)[3]);
    if (program === "NR == 2 { exit !($4 > 2097152 && $4 > $2 / 5) }") return Number(freeKiB() <= 2097152);
    if (program !== "NR == 2 { print int($4 / 1024) }") throw new NotModelled(`awk ${program}`);
    return print([String(Math.floor(freeKiB() / 1024))], io);
  },
};
