import type { Api } from "../e2e/support/api";
import { namesOf, recordStarts } from "../e2e/support/hosts";
import { type Project, succeeds } from "../e2e/support/project";
import type { LabInfo } from "../lab";
import { recordLoad } from "./cpu";
import { watchProofs } from "./proof";
import type { Samples } from "./samples";
import { timeUpgrade } from "./writes";

export interface Bench {
  readonly samples: Samples;
  readonly lab: LabInfo;
  readonly project: Project;
  readonly api: Api;
}

/**
 * Times an upgrade, and returns the own time for each node. A node's restart and proof last from systemd's stop until the
 * service is up and the API has the rest. All else is ours.
 */
export async function upgrade(
  { samples, lab, project, api }: Bench,
  of: string,
  version: string,
  env = {},
): Promise<number> {
  await project.edit({ version }).synth();
  const starts = recordStarts(namesOf(lab));
  const stopWatching = watchProofs(api);
  const stopRecording = recordLoad();
  let [begun, ended] = [0, 0];
  await timeUpgrade(samples, api, of, async () => {
    begun = Date.now();
    await succeeds(project.terraform(["apply"], env));
    ended = Date.now();
  });
  const [provedAt, loadIn] = [stopWatching(), stopRecording()];
  const all = await starts();
  const spans = all
    .filter(({ wasStopped }) => wasStopped)
    .map(({ name, downAt }) => {
      const { upAt } = all.find((start) => start.name === name && start.downAt >= downAt && start.upAt < Infinity)!;
      return { from: downAt, to: Math.max(upAt, provedAt(name, version, downAt)) };
    });
  const between = spans.slice(1).map(({ from }, i) => (from - spans[i]!.to) / 1000);
  console.error(`between nodes: ${between.join(", ")} s`);
  const perNode = between.reduce((sum, seconds) => sum + seconds) / between.length;
  samples.add(`own time per node: ${of}`, perNode);
  samples.add(`first stop to last proof: ${of}`, (spans.at(-1)!.to - spans[0]!.from) / 1000);
  const own = loadIn(spans.slice(1).map(({ from }, i) => ({ from: spans[i]!.to, to: from })));
  samples.add(`cores busy, own time: ${of}`, own.busyPercent, "%");
  samples.add(`waiting for a core, own time: ${of}`, own.waitingPercent, "%");
  samples.add(`CPU time before the first node: ${of}`, loadIn([{ from: begun, to: spans[0]!.from }]).cpuSeconds);
  samples.add(`own time before the first node: ${of}`, (spans[0]!.from - begun) / 1000);
  samples.add(`own time after the last node: ${of}`, (ended - spans.at(-1)!.to) / 1000);
  return perNode;
}
