import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../e2e/support/api";
import { startWriter } from "../e2e/support/writer";
import type { Samples } from "./samples";

/** Lets the cluster finish what the step before set off. */
const SETTLE_MS = 3_000;

/** Times an upgrade while a client writes. */
export async function timeUpgrade(
  samples: Samples,
  api: Api,
  of: string,
  upgrade: () => Promise<unknown>,
): Promise<void> {
  await sleep(SETTLE_MS);
  const stopWriter = startWriter(api);
  await samples.time(`upgrade: ${of}`, upgrade);
  const { longestGapMs, lost } = await stopWriter();
  samples.add(`write gap: ${of}`, longestGapMs / 1000);
  samples.add(`writes lost: ${of}`, lost.length, "");
}
