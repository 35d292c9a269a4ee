import type { Figure } from "./samples";

interface Target {
  readonly measure: string;
  /** With baselines, the limit is on the ratio of the measure's median to the least of theirs. */
  readonly baselines?: readonly string[];
  readonly limit: number;
  /** The limit holds for every run. */
  readonly isAbsolute?: boolean;
}

const FLOOR = ["upgrade: plain loop", "upgrade: loop that moves the leader"];

const NO_FAILURES = ["HAProxy", "Service"].flatMap((client) =>
  ["kept", "new"].flatMap((connection) =>
    ["product", "product, draining"].map((of) => `failed requests: ${client}, ${connection}: ${of}`),
  ),
);

const TARGETS: readonly Target[] = [
  ...NO_FAILURES.map((measure) => ({ measure, limit: 0, isAbsolute: true })),
  { measure: "first stop to last proof: product", baselines: FLOOR, limit: 1 },
  { measure: "upgrade: product", baselines: FLOOR, limit: 1.2 },
  { measure: "write gap: product", limit: 0.3 },
  { measure: "writes lost: product", limit: 0, isAbsolute: true },
  { measure: "own time per node: product", limit: 0.5 },
  { measure: "own time per node: product, 100 ms away", limit: 1.5 },
  { measure: "install: product", baselines: ["install: bare loop"], limit: 0.6 },
  { measure: "command: status", limit: 1 },
  { measure: "SSH connections: plan", limit: 0, isAbsolute: true },
  { measure: "cost of the wait per node: healthy workloads", limit: 1 },
  { measure: "cost of the wait per node: 5,000 pods elsewhere", limit: 1 },
  // Under 40.
  { measure: "requests per agent: pool of 1000", limit: 39.999, isAbsolute: true },
  { measure: "runner's CPU time: pool of 1000", baselines: ["runner's CPU time: pool of 100"], limit: 12 },
  { measure: "runner's memory: pool of 1000", baselines: ["runner's memory: pool of 100"], limit: 12 },
];

export interface Verdict extends Target {
  readonly value: number;
  readonly holds: boolean;
}

/** Leaves out the targets whose measures were not taken. */
export function judge(figures: readonly Figure[]): Verdict[] {
  const find = (wanted: string): Figure | undefined => figures.find(({ name }) => name === wanted);
  return TARGETS.flatMap((target) => {
    const own = find(target.measure);
    const divisor = Math.min(...(target.baselines?.map((name) => find(name)?.median ?? NaN) ?? [1]));
    if (!own || Number.isNaN(divisor)) return [];
    const value = (target.isAbsolute ? own.values.at(-1)! : own.median) / divisor;
    return [{ ...target, value, holds: value <= target.limit }];
  });
}
