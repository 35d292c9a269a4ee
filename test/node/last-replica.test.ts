import { expect, test } from "vitest";
import { drain } from "../../lib/node/drain";
import { clientOf, FakeApi, NOT_READY, podObject } from "../support/fake-api";

const UNSCHEDULED = { status: { phase: "Pending", conditions: [{ type: "PodScheduled", status: "False" }] } };

/** Drains a node that has both replicas. Each replacement has this status for 30 s. Returns the second of each eviction. */
async function evictions(replacement, workloads = { ignore: [] }) {
  const api = new FakeApi("a", "b");
  const cluster = clientOf(api);
  const times = [];
  api.followsCordons = true;
  api.pods = [podObject("web-1", "a"), podObject("web-2", "a")];
  api.setWorkload("web", 2, 2);
  api.post = async (_, { metadata: { name } }) => {
    times.push(cluster.clock.now() / 1000);
    api.pods = api.pods.map((pod) => (pod.metadata.name === name ? podObject(`${name}0`, "b", replacement) : pod));
  };
  cluster.withApi = (calls) => {
    if (cluster.clock.now() >= 30_000) {
      api.pods = api.pods.map(({ metadata, spec }) => podObject(metadata.name, spec.nodeName));
    }
    return calls(api);
  };
  await drain(cluster, "a", {}, "restart", { workloads: workloads || undefined });
  return times;
}

test("a drain keeps a workload's last ready pod until a replacement is ready", async () => {
  expect(await evictions(NOT_READY)).toEqual([0, 30]);
});

test("it does not wait for a replacement that no node takes", async () => {
  expect(await evictions(UNSCHEDULED)).toEqual([0, 0]);
});

test.each([{ ignore: ["default/web"] }, false])("nor with waitForWorkloads: %j", async (workloads) => {
  expect(await evictions(NOT_READY, workloads)).toEqual([0, 0]);
});
