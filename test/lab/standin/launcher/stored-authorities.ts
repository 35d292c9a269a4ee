import { createCipheriv, createDecipheriv, createHash, randomBytes } from "node:crypto";
import { SHARED_FILES, tlsPath } from "./certificates";
import type { Config } from "./config";
import type { EtcdClient } from "./etcd-client";
import { read, write } from "./files";

// etcd holds the cluster's authorities, encrypted with the token. That is why a restore needs the token.

const digest = (password: string): Buffer => createHash("sha256").update(password).digest();
const keyOf = (password: string): string => `/bootstrap/${digest(password).toString("hex").slice(0, 12)}`;
const secretOf = (password: string): Buffer => digest(`bootstrap ${password}`);

async function stored(etcd: EtcdClient, password: string): Promise<Buffer | undefined> {
  const all = await etcd.under("/bootstrap/");
  if (all.size > 0 && !all.has(keyOf(password))) {
    throw new Error("bootstrap data already found and encrypted with different token");
  }
  return all.get(keyOf(password));
}

export async function storeAuthorities(config: Config, etcd: EtcdClient, password: string): Promise<void> {
  if (await stored(etcd, password)) return;
  const files = JSON.stringify(SHARED_FILES.map((name) => [name, read(tlsPath(config, name))]));
  const nonce = randomBytes(16);
  const cipher = createCipheriv("aes-256-ctr", secretOf(password), nonce);
  await etcd.put(keyOf(password), Buffer.concat([nonce, cipher.update(files)]));
}

/** Replaces the authorities on disk with those in etcd. */
export async function loadAuthorities(config: Config, etcd: EtcdClient, password: string): Promise<void> {
  const sealed = await stored(etcd, password);
  if (!sealed) return;
  const files = createDecipheriv("aes-256-ctr", secretOf(password), sealed.subarray(0, 16)).update(sealed.subarray(16));
  for (const [name, text] of JSON.parse(files.toString()) as [string, string][]) write(tlsPath(config, name), text);
}
