// Deploys three servers and two agents in the lab, then upgrades them while a client writes to the API.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { minorOf } from "../../lib/spec/version";
import { Api, versionOf } from "../e2e/support/api";
import { labProps } from "../e2e/support/project";
import { startWriter } from "../e2e/support/writer";
import { startHosts } from "../lab";

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

/** Runs `cdktf deploy`, shows the nodes' lines as they come, and returns each node's time. */
async function deploy(dir: string, props: object): Promise<Map<string, string>> {
  writeFileSync(join(dir, "props.json"), JSON.stringify(props));
  const cdktf = spawn("cdktf", ["deploy", "--auto-approve"], {
    cwd: dir,
    env: { ...process.env, CI: "1" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(cdktf, "close");
  const times = new Map<string, string>();
  const output: string[] = [];
  for await (const raw of createInterface(cdktf.stdout)) {
    output.push(raw);
    const line = /\(local-exec\): (\S+ {2}.*)/.exec(stripVTControlCharacters(raw))?.[1];
    if (line) console.log(`  ${line}`);
    const [, node, time] = /^(\S+) +ready in (.*)/.exec(line ?? "") ?? [];
    if (node) times.set(node, time!);
  }
  if ((await closed)[0] !== 0) throw new Error(`cdktf deploy failed:\n${output.slice(-60).join("\n")}`);
  return times;
}

/** The first step between two minor versions, or else the oldest and the newest release. */
function pickVersions(versions: readonly string[]): [string, string] {
  if (versions.length < 2) throw new Error("The demo needs two releases, and the lab has one.");
  const next = versions.findIndex((version) => minorOf(version) > minorOf(versions[0]!));
  return next > 0 ? [versions[next - 1]!, versions[next]!] : [versions[0]!, versions.at(-1)!];
}

async function demo(dir: string): Promise<void> {
  const lab = await startHosts({ servers: 3, agents: 2 });
  const [from, to] = pickVersions(lab.versions);
  const app = `tsx ${JSON.stringify(join(__dirname, "stack.ts"))}`;
  writeFileSync(
    join(dir, "cdktf.json"),
    JSON.stringify({ language: "typescript", app, projectId: "demo", sendCrashReports: "false" }),
  );

  console.log(
    `Installing ${from} (${process.env.LAB_RELEASES ? "the binaries in LAB_RELEASES" : "the lab's stand-in for k3s"})`,
  );
  const installStart = Date.now();
  await deploy(dir, { ...labProps(lab), version: from });

  console.log(`\nUpgrading to ${to}, while a client writes through every server each 100 ms`);
  const api = new Api(
    join(dir, "kubeconfig.yaml"),
    lab.servers.map(({ host }) => host),
  );
  const stopWriter = startWriter(api);
  const upgradeStart = Date.now();
  const times = await deploy(dir, { ...labProps(lab), version: to });
  const upgradeEnd = Date.now();
  const { acknowledged, lost, longestGapMs } = await stopWriter();
  const versions = await api.nodes(versionOf);

  console.log("");
  for (const [node, time] of times) console.log(`${node.padEnd(10)}${versions[node]}  ${time.padStart(7)}`);
  console.log(`\nInstall: ${seconds(upgradeStart - installStart)}`);
  console.log(`Upgrade: ${seconds(upgradeEnd - upgradeStart)}`);
  console.log(`Writes: ${acknowledged} acknowledged, ${lost.length} lost`);
  console.log(`Longest gap between successful writes: ${(longestGapMs / 1000).toFixed(2)} s`);
  if (lost.length > 0 || Object.values(versions).some((version) => version !== to)) {
    throw new Error("The upgrade went wrong.");
  }
}

const dir = mkdtempSync(join(tmpdir(), "cdktf-k3s-demo-"));
demo(dir)
  .catch((error: Error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => rmSync(dir, { recursive: true, force: true }));
