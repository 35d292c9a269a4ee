import { gzipSync } from "node:zlib";
import { messageOf } from "../local/failure";
import { projectDirOf } from "../local/project";
import { type State, useState } from "../local/state";
import { Deploy } from "../operations/deploy";
import { warn } from "./output";
import { fillInput } from "./stack/input";
import { type Choice, locateCluster, type Stack } from "./stack/locate";
import { newerSource } from "./stack/stale";
import { readState } from "./stack/terraform";
import { evaluate } from "./stack/values";

/** A cluster as its synthesized stack describes it, with Terraform's values as they are in state. */
export interface Cluster {
  /** What operations work with. Its `owner` is empty if the state does not hold the cluster. */
  readonly deploy: Deploy;
  readonly stack: Stack;
  /** The nodes whose machines do not exist yet. In `deploy` they are `paused`, so that nothing contacts them. */
  readonly unborn: readonly string[];
}

/** A backend that is down must not keep an operator from hosts whose addresses are in the code. */
async function stateOrNone(stack: Stack): Promise<{ text: string; state: State }> {
  return readState(stack).catch((error: unknown) => {
    warn(`Going on without Terraform's state, which cannot be read: ${messageOf(error)}`);
    return { text: "", state: { resources: [] } };
  });
}

export async function openCluster(choice: Choice, cwd: string = process.cwd()): Promise<Cluster> {
  const { stack, id } = locateCluster(cwd, choice);
  const stored = await stateOrNone(stack);
  useState(stored.state);
  const values = await evaluate(stack, `${id}_values`, stored);
  const { input, unborn, unknown } = fillInput(stack.config.locals[`${id}_input`] as string, values, new Date());

  const projectDir = projectDirOf(input.project, stack.dir);
  const edited = newerSource(stack, projectDir);
  if (edited) warn(`${edited} is newer than the synthesized stack, which this command reads. Run \`cdktf synth\`.`);
  if (unknown.length > 0) warn(`Left out, since Terraform has no value for it yet: ${unknown.join(", ")}.`);

  // The command keeps the guards that `sequential: false` waives for a deploy.
  const description = { ...input.description, sequential: true };
  const json = JSON.stringify({ owner: "", ...input, project: { projectDir }, description });
  return { deploy: await Deploy.fromInput(gzipSync(json).toString("base64")), stack, unborn };
}

/** Opens the cluster that the options mean, and closes its connections afterwards. */
export async function withCluster<T>(choice: Choice, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  const cluster = await openCluster(choice);
  return work(cluster).finally(() => cluster.deploy.fleet.close());
}
