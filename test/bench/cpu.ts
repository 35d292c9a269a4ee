import { readFileSync } from "node:fs";
import { cpus } from "node:os";

// Who uses the cores that all hosts share.

const EVERY_MS = 50;

interface Reading {
  readonly at: number;
  /** In seconds, summed over the cores. */
  readonly idle: number;
  /** The seconds in which some process was ready to run, and had no core. */
  readonly waiting: number;
}

function read(): Reading {
  const idle = cpus().reduce((sum, { times }) => sum + times.idle, 0) / 1000;
  const waiting = Number(/total=(\d+)/.exec(readFileSync("/proc/pressure/cpu", "utf8"))![1]) / 1e6;
  return { at: Date.now(), idle, waiting };
}

export interface Span {
  readonly from: number;
  readonly to: number;
}

export interface Load {
  readonly cpuSeconds: number;
  readonly busyPercent: number;
  readonly waitingPercent: number;
}

/** The result stops the readings, and gives the load during some spans of that time. */
export function recordLoad(): () => (spans: readonly Span[]) => Load {
  const readings = [read()];
  const timer = setInterval(() => readings.push(read()), EVERY_MS).unref();
  return () => {
    clearInterval(timer);
    readings.push(read());
    const nextAfter = (time: number): Reading => readings.find(({ at }) => at >= time) ?? readings.at(-1)!;
    return (spans) => {
      const sumOf = (field: keyof Reading): number =>
        spans.reduce((sum, { from, to }) => sum + nextAfter(to)[field] - nextAfter(from)[field], 0);
      const seconds = sumOf("at") / 1000;
      const cpuSeconds = seconds * cpus().length - sumOf("idle");
      return {
        cpuSeconds,
        busyPercent: (100 * cpuSeconds) / seconds / cpus().length,
        waitingPercent: (100 * sumOf("waiting")) / seconds,
      };
    };
  };
}
