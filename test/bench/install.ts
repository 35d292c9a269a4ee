import type { Api, Json } from "../e2e/support/api";
import { namesOf, recordStarts } from "../e2e/support/hosts";
import type { LabInfo } from "../lab";
import type { Samples } from "./samples";

/** A Node's times are rounded down to the second. */
const ROUNDING_MS = 500;

/** Times an install, and the part of it in which a k3s had started and its Node was not Ready yet. */
export async function timeInstall(
  samples: Samples,
  lab: LabInfo,
  of: string,
  install: () => Promise<Api>,
): Promise<Api> {
  const starts = recordStarts(namesOf(lab));
  let api!: Api;
  await samples.timeWithLoad(`install: ${of}`, async () => (api = await install()));
  const all = await starts();
  const readyAt = await api.nodes(({ status }) =>
    Date.parse(status.conditions.find(({ type }: Json) => type === "Ready").lastTransitionTime),
  );
  const waits = namesOf(lab).map(
    (name) => (readyAt[name]! + ROUNDING_MS - all.find((start) => start.name === name)!.downAt) / 1000,
  );
  console.error(`from start to Ready: ${waits.join(", ")} s`);
  samples.add(
    `part: from k3s's start to Ready, in the install: ${of}`,
    waits.reduce((sum, seconds) => sum + seconds),
  );
  return api;
}
