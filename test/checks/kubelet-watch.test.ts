import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { KubeletWatch } from "../../lib/checks/kubelet-watch";
import { checkKubelet } from "../../lib/checks/node-health";

const service = { state: "active", restarts: 0, process: "new", ageMs: 5000, nowMs: 105_000 };
const expected = { version: "v2", mayLackNetwork: false };
const at = (seconds) => new Date(seconds * 1000).toISOString();
const lease = (seconds) => ({ spec: { renewTime: at(seconds) } });
const node = (seconds, status = "True") => ({
  status: {
    nodeInfo: { kubeletVersion: "v2" },
    conditions: [{ type: "Ready", status, lastHeartbeatTime: at(seconds), message: "no" }],
  },
});

/** An API that has only what the old process wrote, and whose watches then see these states. */
function apiWith(states) {
  const kindOf = (path) => (path.includes("leases") ? "leases" : "nodes");
  const api = {
    reads: 0,
    get: async (path) => (api.reads++, kindOf(path) === "leases" ? lease(90) : node(90)),
    watch: async (path, _name, _seconds, isWanted) => (await states(kindOf(path))).find(isWanted),
  };
  return api;
}

async function looks(api, count, clock = { now: () => 0 }) {
  const watch = new KubeletWatch("web-1", clock);
  const faults = [];
  for (let i = 0; i < count; i++) {
    await watch.awaitReports(service, expected, 12);
    faults.push(checkKubelet(...(await watch.read(api)), service, expected));
  }
  return faults;
}

const STALE = "the kubelet has not renewed its Lease since it started";

test("what a watch has seen serves the next look, and no later one", async () => {
  const api = apiWith((kind) =>
    kind === "leases" ? [lease(90), lease(102)] : [node(90), node(102, "False"), node(104)],
  );

  expect(await looks(api, 3)).toEqual([STALE, undefined, STALE]);
  expect(api.reads).toBe(4);
});

test.each([
  ["sees only the old process's reports", (kind) => (kind === "leases" ? [lease(90)] : [node(90)])],
  ["never sees the Node Ready", (kind) => (kind === "leases" ? [lease(102)] : [node(102, "False")])],
  ["fails", () => Promise.reject(new Error("lost"))],
])("after a watch that %s, both objects are read", async (_, states) => {
  const api = apiWith(states);

  expect(await looks(api, 2)).toEqual([STALE, STALE]);
  expect(api.reads).toBe(4);
});

test("a Node that was Ready long before its Lease was renewed is read again", async () => {
  let now = 0;
  const api = apiWith(async (kind) => {
    if (kind === "nodes") return [node(102)];
    await setImmediate();
    now = 10_000;
    return [lease(104)];
  });

  expect(await looks(api, 2, { now: () => now })).toEqual([STALE, STALE]);
});
