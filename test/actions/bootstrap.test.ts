import { expect, test } from "vitest";
import { chooseFounder } from "../../lib/actions/bootstrap";
import { testContext } from "../support/environment";
import { EMPTY, factsOf, OLD } from "../support/fixtures";

const HOSTS = {
  empty: EMPTY,
  joined: {},
  founding: { ...EMPTY, record: { change: {} }, settings: { "cluster-init": true } },
};

/** The name of the server that would found the cluster, if any would. */
async function founder(...states) {
  const servers = states.map((state, i) => ({ name: `cp-${i + 1}`, host: state, paused: state === "paused" }));
  const context = testContext({ version: OLD, servers, agents: [], agentPools: [] });
  const cluster = {
    host: ({ host }) => ({ reach: async () => host === "silent" && Promise.reject(new Error("it does not answer")) }),
    hasObserved: () => false,
    observe: async (node) => factsOf(node, HOSTS[node.host]),
    getNode: () => Promise.reject(new Error("there is no API")),
  };
  return (await chooseFounder({ ...context, cluster }))?.node.name;
}

test("the first server founds the cluster when all are empty", async () => {
  expect(await founder("empty", "empty", "empty")).toBe("cp-1");
});

test("a rebuilt first server founds nothing", async () => {
  expect(await founder("empty", "joined", "empty")).toBeUndefined();
});

test("an interrupted founder stays the founder", async () => {
  expect(await founder("empty", "founding", "empty")).toBe("cp-2");
});

test.each(["silent", "paused"])("nothing is founded while a server is %s", async (state) => {
  await expect(founder("empty", "empty", state)).rejects.toThrow("cp-3");
});
