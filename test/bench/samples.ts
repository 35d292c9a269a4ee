import { cpus } from "node:os";
import { table } from "../../lib/cli/output";

export interface Figure {
  readonly name: string;
  readonly unit: string;
  readonly median: number;
  /** In order of size. */
  readonly values: readonly number[];
}

export function medianOf(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

function idleMsPerCore(): number {
  const cores = cpus();
  return cores.reduce((sum, { times }) => sum + times.idle, 0) / cores.length;
}

/** Collects what the runs of a benchmark measure. */
export class Samples {
  /** What is no figure, such as why requests failed. */
  readonly notes: string[] = [];
  private readonly byName = new Map<string, { unit: string; values: number[] }>();

  add(name: string, value: number, unit: string = "s"): void {
    const rounded = Math.round(value * 1000) / 1000;
    console.error(`${name}: ${rounded} ${unit}`);
    this.byName.set(name, { unit, values: [...(this.byName.get(name)?.values ?? []), rounded] });
  }

  note(text: string): void {
    console.error(`  ${text}`);
    this.notes.push(text);
  }

  /** Adds the time that `work` takes, and returns it. */
  async time(name: string, work: () => Promise<unknown>): Promise<number> {
    const start = performance.now();
    await work();
    const seconds = (performance.now() - start) / 1000;
    this.add(name, seconds);
    return seconds;
  }

  /** Also adds the share of that time in which the machine's cores were not idle. */
  async timeWithLoad(name: string, work: () => Promise<unknown>): Promise<void> {
    const idleBefore = idleMsPerCore();
    const seconds = await this.time(name, work);
    this.add(`cores busy, ${name}`, 100 * (1 - (idleMsPerCore() - idleBefore) / 1000 / seconds), "%");
  }

  get figures(): Figure[] {
    return [...this.byName].map(([name, { unit, values }]) => ({
      name,
      unit,
      median: medianOf(values),
      values: values.toSorted((a, b) => a - b),
    }));
  }

  table(): string {
    const rows = this.figures
      .sort((a, b) => a.name.localeCompare(b.name))
      .map(({ name, unit, median, values }) => [
        name,
        ...[median, values[0]!, values.at(-1)!].map((value) => (unit ? `${value.toFixed(2)} ${unit}` : String(value))),
        String(values.length),
      ]);
    return table([["MEASURE", "MEDIAN", "LEAST", "MOST", "RUNS"], ...rows]);
  }
}
