import { execFileSync } from "node:child_process";
import { beforeEach, describe, expect, test } from "vitest";
import { powerOff, powerOn } from "../../lab";
import { useCluster } from "../support/cluster";
import { command, commandJson, commandSucceeds, startCommand } from "../support/command";
import { mostDownTogether, namesIn, namesOf, recordRestarts, run } from "../support/hosts";
import { acceptance, DATA_DIR, JOIN_FILE, passwordOn, printTokenLogs } from "../support/tokens";

const ROTATE = ["token", "rotate", "--yes"];
const [ALL, NONE] = [Array(3).fill(true), Array(3).fill(false)];

describe("`token rotate` on three servers and an agent", () => {
  const it = useCluster({ servers: 3, agents: 1 });
  let first, second, snapshot;

  beforeEach(({ onTestFailed }) => onTestFailed(() => printTokenLogs(namesOf(it.lab))));

  const onServers = (line) => Promise.all(it.lab.servers.map(({ name }) => run(name, line)));
  const expectClean = async () => {
    await it.expectNodes(it.lab.servers, it.lab.agents);
    await commandSucceeds(it.project, "status");
  };

  async function killAt(pattern) {
    const running = startCommand(it.project, ROTATE);
    await running.says(pattern);
    running.signal("SIGKILL");
    await running.done;
  }

  test("asks first", async () => {
    const { code, stderr } = await it.expectUnchanged(() => command(it.project, "token", "rotate"));

    expect([code, stderr]).toEqual([2, expect.stringContaining("This gives prod a new token")]);
  });

  test("restarts each node once, and then every server refuses the old token", async () => {
    const { lab, project } = it;
    first = await passwordOn("server-1");
    const restarts = recordRestarts(namesOf(lab));

    const { stdout, stderr } = await commandSucceeds(project, ...ROTATE, "-o", "json");

    second = await passwordOn("server-3");
    ({ snapshot } = JSON.parse(stdout));
    expect(JSON.parse(stdout).proved).toEqual(["server-1", "server-2", "server-3"]);
    expect([await acceptance(lab.servers, first), await acceptance(lab.servers, second)]).toEqual([NONE, ALL]);
    expect(await run("agent-1", `cat ${JOIN_FILE}`)).toContain(second);
    expect(namesIn(await restarts())).toEqual(namesOf(lab));
    expect(mostDownTogether(await restarts())).toBe(1);
    const logs = await onServers("journalctl -o cat; cat /var/lib/cdktf-k3s/history/*");
    for (const text of [stdout, stderr, ...logs]) expect(text.includes(second)).toBe(false);
    await expectClean();
    expect(await project.plansNothing()).toBe(true);
  });

  test("is finished by the same command, after three kills and with two servers that cannot start", async () => {
    const { lab, project } = it;
    // With a folder in the way of `passwd`, the first run gets as far as the call to k3s, and no further.
    const obstacle = `${DATA_DIR}/server/cred/passwd.tmp`;
    await onServers(`mkdir ${obstacle}`);
    await killAt(/waiting: a command on the host failed/);
    await onServers(`rmdir ${obstacle}`);
    const third = JSON.parse(await run("server-2", "cat /var/lib/cdktf-k3s/token-rotation.json")).to;

    // The founder misses the change of the datastore, and has no `server` to ask.
    await powerOff("server-1");
    await project.synth({ servers: [{ ...lab.servers[0]!, paused: true }, ...lab.servers.slice(1)] });
    await run("server-3", `cp ${JOIN_FILE} /root/join.yaml`);
    await killAt(/the datastore has the new token/);
    // This one restarts on the old token, whether or not the kill came before its file was written.
    await run("server-3", `cp /root/join.yaml ${JOIN_FILE}; systemctl --no-block restart k3s`);
    await powerOn("server-1");
    await project.synth();
    const refused = await command(project, "rollout", "restart");
    expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining("a token rotation is not finished")]);

    await killAt(/server-\d +ready in[^]*server-\d +waiting: k3s is restarting/);
    await commandSucceeds(project, ...ROTATE);

    expect([await acceptance(lab.servers, second), await acceptance(lab.servers, third)]).toEqual([NONE, ALL]);
    await expectClean();
  });

  test("leaves the snapshot from two tokens ago fit to download and to restore", async () => {
    const { project, api, lab } = it;
    await api.call("POST", "/api/v1/namespaces", { metadata: { name: "later" } });

    await commandSucceeds(project, "snapshot", "download", snapshot, "-f", "old.tar.gz");
    const { next } = await commandJson(project, "restore", snapshot, "--yes");

    expect(execFileSync("tar", ["-xOzf", "old.tar.gz", "token"], { cwd: project.dir }).toString()).toContain(first);
    expect(next[0]).toContain("which was rotated out. Run `cdktf-k3s token rotate`");
    expect(await acceptance(lab.servers, first)).toEqual(ALL);
    await expectClean();
    await expect(api.call("GET", "/api/v1/namespaces/later")).rejects.toThrow("404");
  });
});
