import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startHosts } from "../../lab";
import { hostNames } from "../../lab/inventory";
import { Api, versionOf } from "../support/api";
import { markCluster } from "../support/continuity";
import { etcdAddresses, run } from "../support/hosts";
import { labMachine, reapMachines } from "../support/machines";
import { labProps, Project, succeeds } from "../support/project";
import { eventually, sample } from "../support/workloads";
import { startWriter } from "../support/writer";

describe('three servers and a pool under "Replace"', () => {
  let lab, project, api, expectCluster, stopReaping;
  const from = (template) => ({
    upgradeStrategy: "Replace",
    machines: { template, create: (scope, name) => labMachine(scope, name) },
  });
  const pool = (template) => ({ agentPools: [{ name: "web", agents: [{ name: "web-1" }], ...from(template) }] });
  /** The machines that exist now, as their resources noted them. */
  const machines = (prefix) =>
    readdirSync(project.stackDir)
      .filter(
        (file) => file.startsWith(prefix) && existsSync(join(project.stackDir, "leases", file.replace(".json", ""))),
      )
      .flatMap((file) => readFileSync(join(project.stackDir, file), "utf8").match(/\{[^]*\}/) ?? [])
      .map((json) => JSON.parse(json));

  beforeAll(async () => {
    lab = await startHosts({ servers: 0, agents: 0 });
    const servers = ["cp-1", "cp-2", "cp-3"].map((name) => ({ name }));
    project = new Project({ ...labProps(lab), version: lab.versions[1], servers, ...from("one"), ...pool("one") });
    stopReaping = reapMachines(project.stackDir);
    await project.deploy();
    api = new Api(project.kubeconfig, []);
    expectCluster = await markCluster(project.kubeconfig, machines("cp-")[0]);
  });
  afterAll(async () => {
    await stopReaping?.();
    project?.remove();
  });

  test("keep serving when a new node does not join", async () => {
    const [servers, agents] = [machines("cp-"), machines("web-")];

    const output = await project.deployFails({
      ...from("broken"),
      serverConfig: { ...lab.serverConfig, "node-ip": "not-an-address" },
      rollout: { nodeTimeoutSeconds: 15 },
    });

    expect(output).toMatch(/cp-1-\w{6} did not prove healthy: after 15 s, the service is/);
    expect(hostNames()).toHaveLength(7);
    await expectCluster(servers, agents);
  });

  test("move to new machines for a new version, one server at a time, and lose no write", async () => {
    const old = hostNames();

    const stopWriter = startWriter(api, () => machines("cp-").map(({ host }) => host));
    const stopSampling = sample(
      async () => (await Promise.any(machines("cp-").map(({ name }) => etcdAddresses(name)))).length,
      1000,
    );

    const output = await project.edit({ version: lab.versions[2] }).deploy();

    const [writes, sizes] = [await stopWriter(), (await stopSampling()).map(({ value }) => value)];
    expect(writes.acknowledged).toBeGreaterThan(0);
    expect(writes.lost).toEqual([]);
    expect([Math.min(...sizes), Math.max(...sizes)]).toEqual([3, 4]);
    await eventually("the old machines are gone", async () => hostNames().length === 4);
    expect(hostNames().filter((name) => old.includes(name))).toEqual([]);
    const now = await expectCluster(machines("cp-"), machines("web-"));
    expect(new Set(Object.values(await now.nodes(versionOf)))).toEqual(new Set([lab.versions[2]]));
    const [, keeper, snapshot] = /snapshot saved on (\S+): (\S+)/.exec(output);
    expect(Number(await run(keeper, `stat -c %s ${snapshot}`))).toBeGreaterThan(100_000);
    expect(readFileSync(project.kubeconfig, "utf8")).toContain(`https://${machines("cp-1")[0].host}:6443`);
    expect(await project.plansNothing()).toBe(true);
  });

  test("roll a config change in place, and a new template onto new machines", async () => {
    const [servers, [agent]] = [machines("cp-"), machines("web-")];

    const output = await project.deploy({
      ...pool("two"),
      servers: [{ name: "cp-1" }, { name: "cp-2" }, { name: "cp-3", config: { "kubelet-arg": ["max-pods=66"] } }],
    });

    expect(output).toMatch(/cp-3-\w{6} +config: kubelet-arg/);
    expect(machines("web-").map(({ name }) => name)).not.toContain(agent.name);
    await expectCluster(servers, machines("web-"));
  });

  test("are destroyed with their machines", async () => {
    await succeeds(project.terraform(["destroy"]));

    expect(hostNames()).toEqual([]);
  });
});
