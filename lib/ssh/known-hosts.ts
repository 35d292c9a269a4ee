import { createHmac } from "node:crypto";
import { statSync } from "node:fs";
import { PermanentError } from "../local/errors";
import { decodeText, readTextBytes } from "../local/project";
import { type Pin, pinOf } from "../spec/host-key";
import { matchesHostList } from "./patterns";

/** One line in OpenSSH's known_hosts format: `[@marker] hosts type key [comment]`. */
export interface HostLine {
  readonly file: string;
  /** The line number. */
  readonly line: number;
  readonly marker?: string;
  readonly hosts: string;
  readonly type: string;
  readonly key: string;
  readonly comment?: string;
}

function parseLine(text: string, file: string, line: number): HostLine | undefined {
  const words = text.trim().split(/\s+/);
  if (words[0] === "" || words[0]!.startsWith("#")) return undefined;
  const marker = words[0]!.startsWith("@") ? words.shift() : undefined;
  const [hosts = "", type = "", key = "", comment] = words;
  return { file, line, marker, hosts, type, key, comment };
}

interface ParsedFile {
  readonly bytes: Buffer;
  readonly text: string;
  readonly lineBreaks: number;
  /** The lines that list each name, in lower case. */
  readonly byName: Map<string, HostLine[]>;
  /** The lines with a pattern or a hashed name, which may match any host. */
  readonly patterned: HostLine[];
}

/**
 * Returns a function that reads a known_hosts file, and calls `validate` for each line. A pool reads the file once for
 * each host, so the function keeps its results and parses only the text that was appended since.
 */
export function knownHostsReader(what: string, validate?: (line: HostLine) => void): (file: string) => ParsedFile {
  const cache = new Map<string, ParsedFile>();
  return (file) => {
    const bytes = readTextBytes(file, what);
    let old = cache.get(file);
    if (old?.bytes.equals(bytes)) return old;
    const text = decodeText(bytes);
    if (!old?.text.endsWith("\n") || text.slice(0, old.text.length) !== old.text) {
      old = { bytes, text: "", lineBreaks: 0, byName: new Map(), patterned: [] };
    }
    const { lineBreaks, byName, patterned } = old;
    const rows = text.slice(old.text.length).split("\n");
    const lines = rows.flatMap((row, i) => parseLine(row, file, lineBreaks + i + 1) ?? []);
    if (validate) lines.forEach(validate);
    for (const line of lines) {
      if (/[|*?!]/.test(line.hosts)) patterned.push(line);
      for (const name of line.hosts.toLowerCase().split(",")) byName.set(name, [...(byName.get(name) ?? []), line]);
    }
    cache.set(file, { bytes, text, lineBreaks: lineBreaks + rows.length - 1, byName, patterned });
    return cache.get(file)!;
  };
}

const readUserFile = knownHostsReader("the file of known hosts");

function matchesHost(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|(.+)\|(.+)$/.exec(hosts) ?? [];
  if (salt === undefined) return matchesHostList(hosts, name);
  return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
}

/** The keys for one host in the user's own known_hosts files, in the files' order. */
export function knownKeys(files: readonly string[], name: string): (HostLine & Pin)[] {
  return files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .flatMap((file) => {
      const { byName, patterned } = readUserFile(file);
      const candidates = new Set([...(byName.get(name.toLowerCase()) ?? []), ...patterned]);
      // A line for SSH protocol 1 has a number in place of the type.
      const lines = [...candidates].filter(({ hosts, type }) => matchesHost(hosts, name) && !/^\d+$/.test(type));
      return lines.sort((a, b) => a.line - b.line);
    })
    .map((found) => {
      const pin = pinOf(found.type, found.key);
      if (pin) return { ...found, ...pin };
      // If the line were skipped, the host would count as unknown and any key would be trusted.
      throw new PermanentError(
        `line ${found.line} of ${found.file} is for ${name}, but its key is incomplete or invalid. Fix or delete that line.`,
      );
    });
}
