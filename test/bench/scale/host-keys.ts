// Judges the key of each host of a pool, as a runner does when it connects, and prints what that cost. Argument: AGENTS
import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { Log } from "../../../lib/local/log";
import { routeTo } from "../../../lib/ssh/route";
import { trustFor } from "../../../lib/ssh/trust";
import { peakMiB, timeOf } from "./cost";

const TYPE = "ssh-ed25519";

function keyOf(host: string): Buffer {
  const fields = [Buffer.from(TYPE), createHash("sha256").update(host).digest()];
  return Buffer.concat(fields.flatMap((field) => [Buffer.from([0, 0, 0, field.length]), field]));
}

const hosts = Array.from({ length: Number(process.argv[2]) }, (_, i) => `web-${i + 1}.invalid`);
const project = { projectDir: (process.env.HOME = process.cwd()), log: new Log() };

const atStart = peakMiB();

async function judgeAll(): Promise<ReturnType<typeof timeOf>> {
  const hops = await Promise.all(hosts.map((host) => routeTo({ host, ssh: {} }, project.log)));
  const cost = timeOf(() => hops.forEach((hop) => trustFor(hop, project).verify(keyOf(hop.alias))));
  return { ...cost, peakMiB: peakMiB() - atStart };
}

async function main(): Promise<void> {
  const firstSight = await judgeAll();
  mkdirSync(".ssh");
  const lines = hosts.map((host) => `${host} ${TYPE} ${keyOf(host).toString("base64")}\n`);
  writeFileSync(".ssh/known_hosts", lines.join(""));
  console.log(JSON.stringify({ "first sight": firstSight, "also in ~/.ssh/known_hosts": await judgeAll() }));
}

void main();
