import { createHmac } from "node:crypto";
import { statSync } from "node:fs";
import { readText } from "../local/project";
import { Hopeless } from "../local/wait";
import { type Pin, pinOf } from "../spec/host-key";
import { fitsList } from "./patterns";

export interface KnownKey extends Pin {
  readonly marker?: string;
  readonly file: string;
  readonly line: number;
}

function isFor(hosts: string, name: string): boolean {
  const [, salt, hash] = /^\|1\|(.+)\|(.+)$/.exec(hosts) ?? [];
  if (salt === undefined) return fitsList(hosts.split(","), name);
  return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
}

interface Line {
  readonly number: number;
  readonly marker?: string;
  readonly hosts: string;
  readonly type: string;
  readonly key: string;
}

/** A file's lines. Those with a pattern or a hash are the `others`, which can be for any name. */
interface Index {
  readonly text: string;
  readonly byName: Map<string, Line[]>;
  readonly others: Line[];
}

/** By file. A pool asks for each of its hosts. */
const indexes = new Map<string, Index>();

function indexOf(text: string): Index {
  const index: Index = { text, byName: new Map(), others: [] };
  for (const [i, row] of text.split("\n").entries()) {
    const words = row.trim().split(/\s+/);
    const marker = words[0]!.startsWith("@") ? words.shift() : undefined;
    const [hosts = "", type = "", key = ""] = words;
    // A number in place of the type marks a key of the SSH protocol's first version.
    if (hosts === "" || hosts.startsWith("#") || /^\d+$/.test(type)) continue;
    const line = { number: i + 1, marker, hosts, type, key };
    if (/[|*?!]/.test(hosts)) index.others.push(line);
    else {
      for (const name of new Set(hosts.toLowerCase().split(","))) {
        index.byName.set(name, [...(index.byName.get(name) ?? []), line]);
      }
    }
  }
  return index;
}

function linesFor(name: string, file: string): Line[] {
  const text = readText(file, "the file of known hosts");
  if (indexes.get(file)?.text !== text) indexes.set(file, indexOf(text));
  const { byName, others } = indexes.get(file)!;
  const lines = [...(byName.get(name.toLowerCase()) ?? []), ...others.filter(({ hosts }) => isFor(hosts, name))];
  return lines.sort((a, b) => a.number - b.number);
}

/** The lines for one host in OpenSSH's known_hosts files, which are only ever read. */
export function knownKeys(files: readonly string[], name: string): KnownKey[] {
  return files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .flatMap((file) =>
      linesFor(name, file).map(({ number, marker, type, key }) => {
        const pin = pinOf(type, key);
        if (pin) return { ...pin, marker, file, line: number };
        // Passing over it would turn a known host into one that is trusted at first sight.
        throw new Hopeless(
          `line ${number} of ${file} is for ${name}, but holds no whole key. Mend or delete that line.`,
        );
      }),
    );
}
