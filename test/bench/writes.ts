import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../e2e/support/api";
import { startWriter, type WriteReport } from "../e2e/support/writer";
import type { Samples } from "./samples";

/** Lets the cluster finish what the step before set off. */
const SETTLE_MS = 3_000;

export async function whileWriting(api: Api, work: () => Promise<unknown>): Promise<WriteReport> {
  await sleep(SETTLE_MS);
  const stopWriter = startWriter(api);
  await work();
  return stopWriter();
}

/** Times an upgrade while a client writes. */
export async function timeUpgrade(
  samples: Samples,
  api: Api,
  of: string,
  upgrade: () => Promise<unknown>,
): Promise<void> {
  const { longestGapMs, lost } = await whileWriting(api, () => samples.timeWithLoad(`upgrade: ${of}`, upgrade));
  samples.add(`write gap: ${of}`, longestGapMs / 1000);
  samples.add(`writes lost: ${of}`, lost.length, "");
}
