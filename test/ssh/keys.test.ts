import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import ssh2 from "ssh2";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { credentialsFor } from "../../lib/ssh/credentials";
import { HostKeys } from "../../lib/ssh/host-keys";

const pair = (options) => ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256, ...options });
const [first, second] = [pair(), pair()].map((keys) => ssh2.utils.parseKey(keys.public).getPublicSSH());
let dir;

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "k3s-keys-"));
});
afterEach(() => {
  rmSync(dir, { recursive: true });
  vi.unstubAllEnvs();
});

const verify =
  (key, machineId, port = 22) =>
  () =>
    new HostKeys(dir, "cp-1", port, machineId).verify(key);
const login = (content) => {
  writeFileSync(join(dir, "key"), content);
  return credentialsFor("root", dir, "key").methods[0];
};

test("a new machineId permits one new key, and an old one none", () => {
  verify(first, "one")();

  expect(verify(second, "one")).toThrow("has changed");
  expect(verify(second, "one", 2222)).not.toThrow();
  expect(verify(second, "two")).not.toThrow();
  expect(verify(first, "two")).toThrow("has changed");
  expect(verify(first, "one")).toThrow("has changed");
});

test("the file of host keys holds after a Windows editor, and a damaged line is not passed over", () => {
  const file = join(dir, "k3s_known_hosts");
  verify(first)();
  const line = readFileSync(file, "utf8").trim();

  writeFileSync(file, `\ufeff${line}\r\n\r\n`);
  expect(verify(second)).toThrow("has changed");
  writeFileSync(file, `<<<<<<< HEAD\n${line}`);
  expect(verify(second)).toThrow("line 1 of");
});

test("a private key works as people save it", () => {
  const key = pair().private;

  for (const saved of [key, `\ufeff\n${key.replaceAll("\n", " \r\n")}\n\n`, Buffer.from(`\ufeff${key}`, "utf16le")]) {
    expect(login(saved).type).toBe("publickey");
  }
});

test("a key that cannot be used is named for what it is", () => {
  const locked = pair({ passphrase: "secret", cipher: "aes256-ctr", rounds: 1 }).private;

  expect(() => login(pair().public)).toThrow("is a public key");
  expect(() => login("hello")).toThrow("is not a private key");
  expect(() => credentialsFor("root", dir, "absent")).toThrow(`${join(dir, "absent")} does not exist`);
  vi.stubEnv("SSH_AUTH_SOCK", join(dir, "agent"));
  expect(login(locked).type).toBe("agent");
});
