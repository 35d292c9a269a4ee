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

/** The lines for one host in OpenSSH's known_hosts files, which are only ever read. */
export function knownKeys(files: readonly string[], name: string): KnownKey[] {
  return files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .flatMap((file) =>
      readText(file, "the file of known hosts")
        .split("\n")
        .flatMap((text, index): KnownKey[] => {
          const words = text.trim().split(/\s+/);
          const marker = words[0]!.startsWith("@") ? words.shift() : undefined;
          const [hosts = "", type = "", key = ""] = words;
          // A number in place of the type marks a key of the SSH protocol's first version.
          if (hosts === "" || hosts.startsWith("#") || /^\d+$/.test(type) || !isFor(hosts, name)) return [];
          const pin = pinOf(type, key);
          if (pin) return [{ ...pin, marker, file, line: index + 1 }];
          // Passing over it would turn a known host into one that is trusted at first sight.
          throw new Hopeless(
            `line ${index + 1} of ${file} is for ${name}, but holds no whole key. Mend or delete that line.`,
          );
        }),
    );
}
