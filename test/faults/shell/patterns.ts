import type { Disk } from "./disk";

// In a pattern, a backslash keeps the next character from being a wildcard.

export const escapePattern = (text: string): string => text.replace(/[*?[\\]/g, "\\$&");
const unescapePattern = (pattern: string): string => pattern.replace(/\\(.)/gs, "$1");

const compiled = new Map<string, RegExp>();

export function matches(pattern: string, text: string): boolean {
  if (!compiled.has(pattern)) {
    const source = pattern.replace(/\\.|\[[^\]]+\]|\W/gs, (piece) => {
      if (piece.length > 1) return piece.replace(/^\[!/, "[^");
      return piece === "*" ? ".*" : piece === "?" ? "." : `\\${piece}`;
    });
    compiled.set(pattern, new RegExp(`^${source}$`, "s"));
  }
  return compiled.get(pattern)!.test(text);
}

/** `${text#pattern}` and its three relatives. */
export function trim(text: string, operator: string, pattern: string): string {
  for (let i = 0; i <= text.length; i++) {
    const length = operator.length === 1 ? i : text.length - i;
    const cut = operator.startsWith("#") ? length : text.length - length;
    const [head, tail] = [text.slice(0, cut), text.slice(cut)];
    if (matches(pattern, operator.startsWith("#") ? head : tail)) return operator.startsWith("#") ? tail : head;
  }
  return text;
}

/** The paths that match, or else the pattern itself. Only the last name of a path may have wildcards. */
export function glob(disk: Disk, resolve: (path: string) => string, pattern: string): string[] {
  const cut = pattern.lastIndexOf("/") + 1;
  const [folder, last] = [unescapePattern(pattern.slice(0, cut)), pattern.slice(cut)];
  const names = (disk.list(resolve(folder || ".")) ?? []).filter(
    (name) => (!name.startsWith(".") || last.startsWith(".")) && matches(last, name),
  );
  return names.length > 0 ? names.map((name) => folder + name) : [unescapePattern(pattern)];
}
