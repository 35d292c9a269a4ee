import { describe, expect, test } from "vitest";
import type { Description, NodeDescription } from "../../lib/spec/description";
import { Driver, finish, type Scene, succeed } from "./model/driver";
import { product } from "./product";
import { agent, cluster, PATCHED, server, STORIES, type Story } from "./stories";
import { outagesAtHarms } from "./verdict";

const driver = new Driver(product());

const edit = (from: Description, change: Partial<Description>, name = "edit"): Story => ({
  name,
  from,
  to: { ...from, ...change },
  canRevert: true,
});
const withPool = (agents: readonly number[], more = {}): Description =>
  cluster([1], [], { agentPools: [{ name: "web", agents: agents.map(agent), ...more }] });
const restarted = ({ world }: Scene): string[] => world.witness.disruptions.map(({ node }) => node);
const objectsOf = ({ world }: Scene) => [...world.clusters.values()][0]!.stored.objects;

/** Runs the story with no fault. Gives the agents that were out of service at each moment when that changed. */
async function agentsOut(story: Story): Promise<string[][]> {
  const { world, deploy } = await driver.scene(story);
  const hosts = [...world.machines.values()].filter(({ k3s }) => k3s?.role === "agent");
  const names = hosts.map(({ k3s }) => k3s!.name);
  const moments: string[][] = [[]];
  const run = deploy("first");
  while (!run.isOver) {
    await world.clock.run(250);
    const { outages } = world.ledger;
    const out = names.filter((name, i) => !hosts[i]!.k3s?.pods || outages.some(({ node }) => node === name));
    if (out.join() !== moments.at(-1)!.join()) moments.push(out);
  }
  expect(run.errors).toEqual([]);
  return moments.slice(1);
}

function replaceable(hash: string, first: number): Description {
  const inSlot = (node: NodeDescription, slot: string): NodeDescription => ({
    host: node.host,
    name: `${slot}-${hash}`,
    slot,
  });
  const agents = [1, 2, 3].map((i) => inSlot(agent(first + i), `web-${i}`));
  return cluster([], [], {
    upgradeStrategy: "Replace",
    machines: true,
    servers: [inSlot(server(first), "cp-1")],
    agents,
  });
}

const FROM_THE_CAMPAIGN = [
  "upgrade",
  "change config with drain and hooks",
  "restart by command",
  "remove the first server and an agent",
];

describe.each([
  ...STORIES.filter(({ name }) => FROM_THE_CAMPAIGN.includes(name)),
  edit(replaceable("aaaaaa", 10), replaceable("bbbbbb", 20), "replace all nodes"),
])("$name", (usual) => {
  async function violations(story: Story): Promise<string[]> {
    const { world, deploy } = await driver.scene(story);
    await succeed(deploy("first"));
    return outagesAtHarms(story.to, world.ledger.harms);
  }

  test("workloads are back before the next node changes", async () => {
    expect(await violations(usual)).toEqual([]);
  });

  test("the observer sees that they are not, with `waitForWorkloads: false`", async () => {
    const hasty = (one: Description): Description => ({ ...one, rollout: { ...one.rollout, waitForWorkloads: false } });
    const story = { ...usual, from: hasty(usual.from!), to: hasty(usual.to) };
    expect(await violations(story)).toContainEqual(expect.stringContaining("slow had"));
  });
});

// The first marks a pod with a probe as not ready at a restart, and the second does not.
test.each(["v1.32.3+k3s1", "v1.35.1+k3s1"])(
  "under %s, a config whose kubelet rejects its pods stops after one node, which is rolled back",
  async (version) => {
    const { agentPools } = withPool([1, 2, 3], { config: { "kubelet-arg": ["max-pods=1"] } });
    const scene = await driver.scene(edit({ ...withPool([1, 2, 3]), version }, { agentPools }));
    // A Node that is seen as not ready has its pods marked so, which would give the rejection time to show.
    for (const machine of scene.world.machines.values()) machine.notReadyMs = 0;

    const { errors } = await finish(scene.deploy("first"));

    expect(errors).toEqual([expect.stringMatching(/OutOfpods[^]*web-1 is back on/)]);
    expect(restarted(scene)).toEqual(["web-1", "web-1"]);
    expect(scene.world.machine(agent(1).host).k3s!.config["kubelet-arg"]).toBeUndefined();
    expect(scene.world.ledger.isWhole).toBe(true);
    expect(scene.observer.view().configMaps).toEqual([]);
  },
);

const DRAINED = edit(cluster([1], [1, 2, 3], { rollout: { drain: {} } }), { version: PATCHED }, "drained");

describe.each([
  ["a restart", edit(DRAINED.from!, { config: { debug: true } }, "drained config")],
  ["a removal", edit(DRAINED.from!, { agents: [agent(3)], config: { debug: true } }, "drained removal")],
])("a deploy that is killed while the pods of %s are down", (_, story) => {
  test.each([
    ["repeated", story.to],
    ["reverted", story.from!],
  ])("is waited out when the edit is %s", async (_, wanted) => {
    const { world, observer, deploy } = await driver.scene(story);
    const first = deploy("first");
    await world.clock.run(600_000, () => world.ledger.outages.some(({ workload }) => workload === "slow"));
    first.kill();
    await finish(first);

    await succeed(deploy("next", wanted));

    const { outages, configMaps, nodes } = observer.view();
    expect(outagesAtHarms(wanted, world.ledger.harms)).toEqual([]);
    expect({ outages, configMaps }).toEqual({ outages: [], configMaps: [] });
    expect(nodes.filter(({ isCordoned, taints = [] }) => isCordoned || taints.length > 0)).toEqual([]);
  });
});

test("a replica that becomes ready while a node is being prepared must be back too", async () => {
  const [first, ...others] = DRAINED.from!.agents;
  const from = { ...DRAINED.from!, agents: [{ ...first!, hooks: { beforeInstall: "sleep 40" } }, ...others] };
  const story = edit(from, { agents: from.agents.map((one) => ({ ...one, config: { debug: true } })) });
  const scene = await driver.scene(story);
  const objects = objectsOf(scene);
  objects.pods = objects.pods.filter(({ replica }) => replica !== "slow/0");
  await scene.world.clock.run(5000);

  await succeed(scene.deploy("first"));

  expect(outagesAtHarms(story.to, scene.world.ledger.harms)).toEqual([]);
});

test("in a drained rollout, evicted pods go to the nodes that are done, so that each moves once", async () => {
  const scene = await driver.scene(DRAINED);

  await succeed(scene.deploy("first"));

  expect(scene.world.ledger.harms.filter(({ kind }) => kind === "eviction")).toHaveLength(5);
});

test("a drained host that does not come back stays cordoned, with the reason", async () => {
  const scene = await driver.scene(DRAINED);
  const first = scene.deploy("first");
  await scene.world.clock.run(600_000, () => restarted(scene).includes("web-1"));
  await scene.world.clock.run(1000);
  scene.world.machine(agent(1).host).switchOff("abruptly");

  await finish(first);

  const { metadata, spec } = objectsOf(scene).nodes.get("web-1")!.patched;
  expect(spec.unschedulable).toBe(true);
  expect(metadata.annotations!["cdktf-k3s/cordon-reason"]).toMatch(/^it did not come back: /);
  expect(restarted(scene)).toEqual(["cp-1", "web-1"]);
  expect(scene.observer.view().nodes.flatMap(({ taints = [] }) => taints)).toEqual([]);
});

test("a wide pool starts with one node, and widens when its workloads are back", async () => {
  const from = withPool([1, 2, 3, 4], { rollout: { maxUnavailable: 3 } });

  const moments = await agentsOut(edit(from, { version: PATCHED }));

  expect(moments.slice(0, 2)).toEqual([["web-1"], []]);
  expect(moments).toContainEqual(["web-2", "web-3", "web-4"]);
});

test("of agents outside a pool, one goes first although the first in the list has no change", async () => {
  const from = cluster([1], [1, 2, 3, 4], { rollout: { maxUnavailable: 3 } });
  const agents = from.agents.map((one, i) => (i === 0 ? one : { ...one, config: { debug: true } }));

  const moments = await agentsOut(edit(from, { agents }));

  expect(moments.slice(0, 2).map(({ length }) => length)).toEqual([1, 0]);
  expect(moments.map(({ length }) => length)).toContain(2);
});

const zoned = [1, 2, 3, 4, 5].map((i) => ({ ...agent(i), labels: { zone: i % 2 ? "a" : "b" } }));
const byZone = { maxUnavailable: 4, topologyKey: "zone" };

test.each([
  ["in a pool", withPool([], { agents: zoned, rollout: byZone })],
  ["outside pools", cluster([1], [], { agents: zoned, rollout: byZone })],
])("two zones are never down together, %s", async (_, from) => {
  const zoneOf = (node: string): string => zoned.find(({ name }) => name === node)!.labels.zone;

  const moments = await agentsOut(edit(from, { version: PATCHED }));

  expect(moments.filter((out) => new Set(out.map(zoneOf)).size > 1)).toEqual([]);
  expect(moments).toContainEqual(["web-2", "web-4"]);
});
