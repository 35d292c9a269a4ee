import { X509Certificate } from "node:crypto";
import { existsSync, mkdirSync } from "node:fs";
import { isIP } from "node:net";
import { dirname } from "node:path";
import { read } from "./files";
import { exec } from "./parts";

/** A certificate and its key are named by their path without `.crt` and `.key`. */
export type Pair = string;

const RENEWAL_MS = 120 * 24 * 3600 * 1000;

export const readPair = (pair: Pair): { cert: string; key: string } => ({
  cert: read(`${pair}.crt`),
  key: read(`${pair}.key`),
});

export async function ensureAuthority(pair: Pair, name: string): Promise<void> {
  if (existsSync(`${pair}.crt`)) return;
  const extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,digitalSignature,keyCertSign"];
  await create(pair, `/CN=${name}@${Math.floor(Date.now() / 1000)}`, extensions, ["-days", "3650"]);
}

/** Issues a certificate, unless the present one is from this authority, covers the names and is not near its end. */
export async function ensureLeaf(pair: Pair, authority: Pair, subject: string, names: string[] = []): Promise<void> {
  if (existsSync(`${pair}.crt`)) {
    const present = new X509Certificate(read(`${pair}.crt`));
    const isGood =
      present.verify(new X509Certificate(read(`${authority}.crt`)).publicKey) &&
      names.every((name) => (isIP(name) ? present.checkIP(name) : present.checkHost(name))) &&
      Date.parse(present.validTo) - Date.now() > RENEWAL_MS;
    if (isGood) return;
  }
  const alternatives = [...new Set(names)].map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`).join(",");
  const extensions = alternatives
    ? ["extendedKeyUsage=serverAuth,clientAuth", `subjectAltName=${alternatives}`]
    : ["extendedKeyUsage=clientAuth"];
  await create(pair, subject, extensions, ["-days", "365", "-CA", `${authority}.crt`, "-CAkey", `${authority}.key`]);
}

async function create(pair: Pair, subject: string, extensions: string[], signing: string[]): Promise<void> {
  mkdirSync(dirname(pair), { recursive: true, mode: 0o700 });
  await exec("openssl", [
    ..."req -x509 -config /dev/null -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(" "),
    ...["-subj", subject, "-keyout", `${pair}.key`, "-out", `${pair}.crt`],
    ...extensions.flatMap((extension) => ["-addext", extension]),
    ...signing,
  ]);
}
