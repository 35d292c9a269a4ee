import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { powerOff, rebuildHost } from "../../lab";
import { Api, isReady, uidOf, versionOf } from "../support/api";
import { command, commandJson, commandSucceeds, startCommand } from "../support/command";
import { markCluster } from "../support/continuity";
import { isInstalled, namesOf, recordStarts, run, startWatchedHosts, watchHost } from "../support/hosts";
import { labProps, Project } from "../support/project";
import { runDeployment } from "../support/workloads";

const CONFIG_MAPS = "/api/v1/namespaces/kube-public/configmaps";
const DATA_DIR = "/var/lib/rancher/k3s";

let lab, project, expectCluster;
const onMachines = (machineId) => lab.servers.map((server) => ({ ...server, machineId }));

beforeAll(async () => {
  lab = await startWatchedHosts({ servers: 3, agents: 1 });
  project = new Project({ ...labProps(lab), servers: onMachines("first"), rollout: { nodeTimeoutSeconds: 120 } });
  await project.deploy();
  expectCluster = await markCluster(project.kubeconfig, lab.servers[0]);
});
afterAll(() => project?.remove());

const configMaps = async (api) => (await api.items(CONFIG_MAPS)).map(({ metadata }) => metadata.name);

describe("three servers that are lost with their disks", () => {
  let file, password;

  beforeAll(async () => {
    file = join(project.dir, "prod.tar.gz");
    password = (await run("server-1", `cat ${DATA_DIR}/server/token`)).trim().split(":").at(-1);
  });

  test("had a snapshot downloaded, as a private file that tar opens", async () => {
    await run("server-2", "K3S_CONFIG_FILE=/dev/null k3s etcd-snapshot save --name nightly");
    const saved = (await commandSucceeds(project, "snapshot", "save")).stdout.trim();
    const { snapshots } = await commandJson(project, "snapshot", "list");
    const own = snapshots.find(({ server }) => server === "server-2");
    expect(snapshots).toHaveLength(2);
    expect(snapshots).toContainEqual(
      expect.objectContaining({ name: saved, takenBy: "user", version: lab.versions[0] }),
    );
    expect(own).toMatchObject({ name: expect.stringMatching(/^nightly-/), takenBy: "k3s" });
    // Its name does not tell the version, but its Nodes do.
    expect(await commandJson(project, "snapshot", "download", own.name)).toMatchObject({ version: lab.versions[0] });

    const { stdout, stderr } = await commandSucceeds(project, "snapshot", "download", saved, "-f", "prod.tar.gz");

    expect(stdout).toBe(`${file}\n`);
    expect(stderr).not.toContain(password);
    expect(statSync(file).mode & 0o777).toBe(0o600);
    const cwd = join(project.dir, "opened");
    mkdirSync(cwd);
    execFileSync("sh", ["-ec", "tar -xzf ../prod.tar.gz; sha256sum -c SHA256SUMS"], { cwd });
    expect(readFileSync(join(cwd, "token"), "utf8")).toContain(password);
    const again = await command(project, "snapshot", "download", "-f", "prod.tar.gz");
    expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining("exists, and is left as it is") });
  });

  test("are not touched until the file, the host keys and the operator all agree", async () => {
    const names = lab.servers.map(({ name }) => name);
    await Promise.all(names.map((name) => rebuildHost(name).then(() => watchHost(name))));
    writeFileSync(join(project.dir, "cut.tar.gz"), readFileSync(file).subarray(0, -100));
    const starts = recordStarts(namesOf(lab));

    expect.soft((await command(project, "restore", "cut.tar.gz", "--yes")).stderr).toContain("damaged or cut short");
    expect.soft((await command(project, "restore", file, "--yes")).stderr).toMatch(/server-3: the host key .* changed/);
    await project.edit({ servers: onMachines("second") }).synth();
    const unasked = await command(project, "restore", file);

    expect.soft(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining("server-1 loads the snapshot") });
    expect(await Promise.all(names.map(isInstalled))).toEqual([false, false, false]);
    expect(await run("agent-1", "systemctl is-active k3s-agent")).toBe("active\n");
    expect(await starts()).toEqual([]);
  });

  test("come back from that file on new machines, with the data and a working agent", async () => {
    const { stdout, stderr } = await commandSucceeds(project, "restore", file, "--yes");
    execFileSync("sh", ["-ec", /terraform state rm( '\S+')+/.exec(stdout.replace(/\s+/g, " "))[0]], {
      cwd: project.stackDir,
    });

    expect(stdout).toContain("The next deploy restarts no node.");
    expect(stdout + stderr).not.toContain(password);
    const api = await expectCluster(lab.servers, lab.agents);
    const [pod] = await runDeployment(api, "shop", 1, { nodeName: "agent-1" });
    expect(isReady(pod)).toBe(true);
  });

  test("and the next deploy restarts nothing", async () => {
    const starts = recordStarts(namesOf(lab));

    // A label makes the agent's step look at it too.
    const output = await project.deploy({ agents: [{ ...lab.agents[0], labels: { restored: "yes" } }] });

    expect(output.match(/no restart needed/g)).toHaveLength(4);
    expect((await starts()).filter(({ wasStopped }) => wasStopped)).toEqual([]);
  });
});

describe("a cluster that loses its quorum after an upgrade", () => {
  let later, api, snapshot, nodeUids;
  const kept = (name) => run(name, `cd ${DATA_DIR}; find before-restore-* -type f | sort | xargs -r sha256sum`);

  beforeAll(async () => {
    const minor = (version) => Number(version.split(".")[1]);
    later = lab.versions.find((version) => minor(version) === minor(lab.versions[0]) + 1);
    api = new Api(`${project.kubeconfig}.kept`, [lab.servers[0].host, lab.servers[1].host]);
    nodeUids = await api.nodes(uidOf);
    const output = await project.deploy({ version: later, sequential: false });
    [, snapshot] = /snapshot saved on server-1: \S+\/(\S+)/.exec(output);
    await api.call("POST", CONFIG_MAPS, { metadata: { name: "after" } });
  });

  test("is not restored beside a server that may still hold it", async () => {
    const live = await command(project, "restore", snapshot, "--yes", "--without", "server-3");
    expect.soft(live.stderr).toMatch(/server-3: it is left out, but still answers/);

    await powerOff("server-3");
    const dead = await command(project, "restore", snapshot, "--yes");

    expect.soft(dead.stderr).toMatch(/server-3: .*may still hold the old cluster.*--without server-3/);
    expect([live.code, dead.code]).toEqual([1, 1]);
    expect(await configMaps(api)).toContain("after");
  });

  test("goes back a minor version without it, in two runs with Ctrl-C between", async () => {
    await run("server-2", "systemctl stop k3s");
    const args = ["restore", snapshot, "--yes", "--without", "server-3"];
    const first = startCommand(project, args);
    await first.says(/loading the snapshot/);
    first.signal("SIGINT");
    const interrupted = await first.done;
    expect(interrupted).toMatchObject({ code: 130, stderr: expect.stringContaining("Run the same command again") });
    expect(interrupted.stderr).toContain(`${later} → ${lab.versions[0]}`);
    const keptAtFirst = await Promise.all(["server-1", "server-2"].map(kept));
    await api.via(lab.servers[0].host, "POST", CONFIG_MAPS, { metadata: { name: "between" } });
    expect.soft((await command(project, "rollout", "restart", "server-1")).stderr).toContain("restore is not finished");

    const { stdout } = await commandSucceeds(project, ...args);

    expect(await Promise.all(["server-1", "server-2"].map(kept))).toEqual(keptAtFirst);
    for (const files of keptAtFirst) expect(files).toContain("/server/db/etcd/member/snap/db");
    expect(stdout).toContain(keptAtFirst[0].match(/before-restore-\w+/)[0]);
    expect(stdout).toContain(`Set \`version: "${lab.versions[0]}"\``);
    expect(await configMaps(api)).toEqual(expect.arrayContaining(["marker", "between"]));
    expect(await configMaps(api)).not.toContain("after");
    expect(new Set(Object.values(await api.nodes(versionOf)))).toEqual(new Set([lab.versions[0]]));
    expect(await api.nodes(uidOf)).toEqual(nodeUids);
  });

  test("restarts nothing when that version is deployed, with the dead server taken off the list", async () => {
    const starts = recordStarts(["server-1", "server-2", "agent-1"]);
    const servers = project.props.servers.slice(0, 2);

    await project.deploy({ version: lab.versions[0], servers });

    expect((await starts()).filter(({ wasStopped }) => wasStopped)).toEqual([]);
    await expectCluster(servers, lab.agents);
  });
});
