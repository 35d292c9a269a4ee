import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Samples } from "./samples";
import { measuredScript } from "./scale/programs";

const SIZES = [100, 1000];

/** What a pool's upgrade costs the runner, on the model of the hosts, with its check of each host's key. */
export function runPool(samples: Samples): Promise<void> {
  for (const size of SIZES) {
    const dir = mkdtempSync(join(tmpdir(), "k3s-pool-"));
    const keys = Object.values(measuredScript("host-keys.ts", [size], dir));
    rmSync(dir, { recursive: true });
    // It bundles lib/, from the project's root.
    const { upgrade } = measuredScript("runner.ts", [size], process.cwd());
    const of = `pool of ${size}`;
    const keySeconds = Math.max(...keys.map(({ cpuSeconds }) => cpuSeconds));
    samples.add(`requests per agent: ${of}`, upgrade!.requests! / size, "");
    samples.add(`part: host keys: ${of}`, keySeconds);
    samples.add(`runner's CPU time: ${of}`, upgrade!.cpuSeconds + keySeconds);
    samples.add(`runner's memory: ${of}`, upgrade!.peakMiB! + keys.at(-1)!.peakMiB!, "MiB");
  }
  return Promise.resolve();
}
