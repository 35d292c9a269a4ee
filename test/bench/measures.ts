import { commandSucceeds } from "../e2e/support/command";
import type { Project } from "../e2e/support/project";

export interface Measure {
  readonly name: string;
  /** The most that its median may take, in seconds. */
  readonly limit?: number;
  /** One run, on a healthy cluster of three servers and two agents, which it must leave as it is. */
  run(project: Project): Promise<unknown>;
}

const ofCommand = (line: string, limit?: number): Measure => ({
  name: `cdktf-k3s ${line}`,
  limit,
  run: (project) => commandSucceeds(project, ...line.split(" ")),
});

export const MEASURES: readonly Measure[] = [
  ofCommand("status", 2),
  ofCommand("rollout history"),
  ofCommand("rollout plan"),
  ofCommand("--version"),
];
