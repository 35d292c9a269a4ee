import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Api, isReady, uidOf, versionOf } from "../support/api";
import { mostDownTogether, namesIn, recordStarts, startWatchedHosts } from "../support/hosts";
import { addLightAgents, readyAt } from "../support/light-agents";
import { labProps, Project } from "../support/project";

const POOL_SIZE = 50;
const MAX_UNAVAILABLE = 15;
const TERRAFORM_PARALLELISM = 10;

// Real k3s has no light agent.
describe.skipIf(process.env.LAB_RELEASES)(`a pool of ${POOL_SIZE} hosts`, () => {
  let project, api, pooled, listed, names, older, newer;
  const rollout = { maxUnavailable: MAX_UNAVAILABLE, drain: {} };
  const poolOf = (agents, version) => [{ name: "web", agents, version, rollout }];
  const poolNames = () => pooled.map(({ name }) => name);
  const each = (some, value) => Object.fromEntries(some.map((name) => [name, value]));

  beforeAll(async () => {
    const lab = await startWatchedHosts({ servers: 1, agents: 0 });
    [listed, ...pooled] = await addLightAgents(POOL_SIZE + 1);
    [older, newer] = lab.versions;
    names = ["server-1", listed.name, ...poolNames()];
    project = new Project({ ...labProps(lab), version: newer, agents: [listed], agentPools: poolOf(pooled, older) });
  });
  afterAll(() => project?.remove());

  test("is installed, and each host's key is remembered", async () => {
    await project.deploy();
    api = new Api(project.kubeconfig, [project.props.servers[0].host]);

    expect(await api.nodes(isReady)).toEqual(each(names, true));
    expect(await api.nodes(versionOf)).toEqual({ ...each(names, newer), ...each(poolNames(), older) });
    expect(readFileSync(join(project.dir, "k3s_known_hosts"), "utf8").trim().split("\n")).toHaveLength(names.length);
  });

  test("is rolled with more nodes down than Terraform runs resources, and never more than maxUnavailable", async () => {
    const record = recordStarts(names);

    const output = await project.edit({ agentPools: poolOf(pooled, newer) }).deploy();

    const nodes = await api.nodes((node) => node);
    const starts = await record();
    expect(namesIn(starts).sort()).toEqual(poolNames().sort());
    expect(await api.nodes(versionOf)).toEqual(each(names, newer));
    expect(output.match(/cordoned; evicting/g)).toHaveLength(POOL_SIZE);
    expect(await api.nodes(({ spec }) => spec.unschedulable ?? false)).toEqual(each(names, false));
    // A node is down until its new process has posted Ready, which is long after its service is up.
    const mostDown = mostDownTogether(starts.map((start) => ({ ...start, upAt: readyAt(nodes[start.name]) })));
    expect(mostDown).toBeGreaterThan(TERRAFORM_PARALLELISM);
    expect(mostDown).toBeLessThanOrEqual(MAX_UNAVAILABLE);
  });

  test("takes in an agent from `agents`, which is neither restarted nor removed", async () => {
    const uids = await api.nodes(uidOf);
    const record = recordStarts(names);

    const output = await project.edit({ agents: [], agentPools: poolOf([...pooled, listed], newer) }).deploy();

    expect(output).toMatch(/prod_pool_web.*agent-1 +healthy on \S+; no restart needed/);
    expect(await record()).toEqual([]);
    expect(await api.nodes(uidOf)).toEqual(uids);
    expect(await api.nodes(isReady)).toEqual(each(names, true));
    expect(await project.plansNothing()).toBe(true);
  });
});
