import fc from "fast-check";
import { expect, test } from "vitest";
import { K3sAgent, K3sServer } from "../../lib";
import { linksOf, nodes, synth } from "./synth";

test("sequential: true links each step to the one before it", () => {
  const agentPools = [
    { name: "a", agents: nodes("a", 3) },
    { name: "b", agents: nodes("b", 3) },
  ];

  expect(linksOf(synth({ agentPools }))).toEqual({
    "cp-1": ["bootstrap"],
    "cp-2": ["cp-1"],
    "cp-3": ["cp-2"],
    "web-1": ["cp-3"],
    "web-2": ["web-1"],
    a: ["web-2"],
    b: ["a"],
  });
});

test("sequential: false changes a role side by side, and agents still follow all servers", () => {
  const servers = ["cp-1", "cp-2", "cp-3"];

  expect(linksOf(synth({ sequential: false }))).toEqual({
    "cp-1": ["bootstrap"],
    "cp-2": ["bootstrap"],
    "cp-3": ["bootstrap"],
    "web-1": servers,
    "web-2": servers,
  });
});

test.each([2, "50%", "74%"])(
  "maxUnavailable: %s makes two chains of four agents, and one of the servers",
  (maxUnavailable) => {
    expect(linksOf(synth({ agents: nodes("web", 4), rollout: { maxUnavailable } }))).toMatchObject({
      "cp-2": ["cp-1"],
      "cp-3": ["cp-2"],
      "web-1": ["cp-3"],
      "web-2": ["cp-3"],
      "web-3": ["web-1"],
      "web-4": ["web-2"],
    });
  },
);

test("nodes that are added later take their place by role", () => {
  const json = synth({ servers: [], agents: [] }, (cluster) => {
    const agent = new K3sAgent(cluster, "Web", nodes("web", 1)[0]);
    const pool = cluster.addAgentPool({ name: "a", agents: [] });
    const pooled = pool.addAgent(nodes("a", 1)[0]);
    const servers = [cluster.addServer(nodes("cp", 1)[0]), new K3sServer(cluster, "Second", nodes("cp", 1, 2)[0])];
    expect(cluster.servers).toEqual(servers);
    expect(cluster.agents).toEqual([agent, pooled]);
    expect(pooled.step).toBe(pool.step);
  });

  expect(linksOf(json)).toEqual({ "cp-1": ["bootstrap"], "cp-2": ["cp-1"], "web-1": ["cp-2"], a: ["web-1"] });
});

test("in any cluster, every agent comes after every server", () => {
  const shape = fc.record({
    servers: fc.integer({ min: 1, max: 5 }),
    agents: fc.nat(6),
    width: fc.integer({ min: 1, max: 7 }),
    sequential: fc.boolean(),
  });
  fc.assert(
    fc.property(shape, ({ servers, agents, width, sequential }) => {
      const agentPools = [{ name: "pool", agents: nodes("p", 1) }];
      const links = linksOf(
        synth({
          servers: nodes("cp", servers),
          agents: nodes("web", agents),
          agentPools,
          sequential,
          rollout: { maxUnavailable: width },
        }),
      );
      const before = (name) => (links[name] ?? []).flatMap((link) => [link, ...before(link)]);
      for (const name of Object.keys(links).filter((step) => !step.startsWith("cp"))) {
        expect(before(name)).toEqual(expect.arrayContaining(nodes("cp", servers).map((server) => server.name)));
      }
    }),
    { seed: 1, numRuns: 25 },
  );
});
