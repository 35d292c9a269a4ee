import { table } from "../../../lib/cli/output";
import { medianOf } from "../samples";
import type { Cost, Costs } from "./cost";

export interface Spread {
  readonly median: number;
  readonly least: number;
  readonly most: number;
}

/** One figure of one phase, at both sizes. */
export interface Row {
  readonly subject: string;
  readonly phase: string;
  readonly figure: keyof Cost;
  readonly small: Spread;
  readonly large: Spread;
  /** Of the medians. */
  readonly ratio: number;
}

const FIGURES: Record<keyof Cost, { heading: string; digits: number }> = {
  seconds: { heading: "time, s", digits: 2 },
  cpuSeconds: { heading: "CPU, s", digits: 2 },
  peakMiB: { heading: "peak, MiB", digits: 0 },
  stateKiB: { heading: "state, KiB", digits: 0 },
  requests: { heading: "requests", digits: 0 },
};

function spreadOf(values: readonly number[]): Spread {
  return { median: medianOf(values), least: Math.min(...values), most: Math.max(...values) };
}

/** `runs` has the costs at the small size and at the large one. */
export function rowsOf(subject: string, runs: readonly (readonly [Costs, Costs])[]): Row[] {
  return Object.entries(runs[0]![0]).flatMap(([phase, cost]) =>
    (Object.keys(cost) as (keyof Cost)[]).map((figure) => {
      const at = (size: 0 | 1): Spread => spreadOf(runs.map((run) => run[size][phase]![figure]!));
      return { subject, phase, figure, small: at(0), large: at(1), ratio: at(1).median / at(0).median };
    }),
  );
}

export function tableOf(rows: readonly Row[], sizes: readonly number[]): string {
  const lines = rows.map(({ subject, phase, figure, small, large, ratio }) => {
    const { heading, digits } = FIGURES[figure];
    const cell = ({ median, least, most }: Spread): string =>
      `${median.toFixed(digits)} (${least.toFixed(digits)}–${most.toFixed(digits)})`;
    return [subject, phase, heading, cell(small), cell(large), `${ratio.toFixed(1)}×`];
  });
  return table([["SUBJECT", "PHASE", "FIGURE", ...sizes.map((size) => `${size} AGENTS`), "RATIO"], ...lines]);
}
