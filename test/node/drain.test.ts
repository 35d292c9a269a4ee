import { expect, test } from "vitest";
import { ClusterClient } from "../../lib/cluster/client";
import { Interrupted } from "../../lib/local/errors";
import { canPodsMove, drain } from "../../lib/node/drain";
import { mergePatch } from "../faults/model/objects";
import { instantClock, testEnvironment } from "../support/environment";
import { clientOf, CORDON_TAINT, FakeApi, podObject } from "../support/fake-api";

const nodeOf = (name, labels = {}) => ({
  metadata: { name, labels },
  spec: {},
  status: { conditions: [{ type: "Ready", status: "True" }] },
});
const POOL = [...Array.from({ length: 499 }, (_, i) => nodeOf(`web-${i}`)), nodeOf("zebra", { disk: "fast" })];
const podFor = (nodeSelector) => ({ spec: { nodeSelector } });

async function ask(nodes, name, pods) {
  let fetched = 0;
  const list = async (_, { limit = Infinity } = {}) => {
    const page = nodes.slice(0, Number(limit));
    fetched += page.length;
    return page;
  };
  return { answer: await canPodsMove({ list }, name, pods), fetched };
}

test("a drain in a large pool fetches only a few Nodes, if one of them could take a pod", async () => {
  expect(await ask(POOL, "web-0", [podFor({})])).toEqual({ answer: true, fetched: 20 });
});

test.each([
  ["the last Node alone fits", POOL, "web-0", [podFor({ disk: "fast" })], true],
  ["only the drained node fits", POOL, "zebra", [podFor({ disk: "fast" })], false],
  ["there is no pod", POOL, "web-0", [], true],
  ["there is no other node", POOL.slice(0, 1), "web-0", [], false],
])("whether a node's pods have a taker when %s", async (_, nodes, name, pods, answer) => {
  expect((await ask(nodes, name, pods)).answer).toBe(answer);
});

test.each([
  ["listing the pods", 0],
  ["listing the Nodes", 1],
  ["the cordon", 2],
])("Ctrl-C ends a drain at once when the API fails during %s", async (_, goodCalls) => {
  const environment = testEnvironment({ clock: instantClock(), signal: AbortSignal.abort() });
  const cluster = new ClusterClient(environment, "prod", ".", []);
  const api = { list: async (path) => (path.endsWith("/pods") ? [] : POOL) };
  cluster.withApi = (calls) => (goodCalls-- > 0 ? calls(api) : Promise.reject(new Error("no server answers")));

  await expect(drain(cluster, "web-0", {}, "restart")).rejects.toThrow(Interrupted);
});

test.each([
  { startsAfter: 17, evictsAfter: 17, warns: false },
  { startsAfter: Infinity, evictsAfter: 60, warns: true },
])("a drain evicts after $evictsAfter s if the controller manager starts after $startsAfter s", async (row) => {
  const [api, clock] = [new FakeApi("web-1", "web-2"), instantClock()];
  const start = clock.now();
  const passed = () => Math.floor((clock.now() - start) / 1000);
  const get = api.get.bind(api);
  const taints = [CORDON_TAINT];
  let evictedAfter;
  api.pods = [podObject("shop-1", "web-1")];
  api.get = async (path) => mergePatch(await get(path), passed() >= row.startsAfter ? { spec: { taints } } : {});
  api.post = async () => void ([evictedAfter, api.pods] = [passed(), []]);
  const cluster = clientOf(api, { clock });

  await drain(cluster, "web-1", {}, "restart");

  expect(evictedAfter).toBe(row.evictsAfter);
  expect(cluster.lines.some((line) => line.includes("all the same"))).toBe(row.warns);
});
