/** What one run of one phase took. A phase has only the figures that mean something for it. */
export interface Cost {
  readonly seconds?: number;
  readonly cpuSeconds: number;
  /** Of the largest process. */
  readonly peakMiB?: number;
  /** After an apply. */
  readonly stateKiB?: number;
  /** Scripts sent to hosts, and calls to Kubernetes and etcd. */
  readonly requests?: number;
}

/** By the name of the phase. */
export type Costs = Record<string, Cost>;

export const peakMiB = (): number => process.resourceUsage().maxRSS / 1024;

/** The time that work takes in this process. */
export function timeOf(work: () => void): Cost {
  const [start, cpuBefore] = [performance.now(), process.cpuUsage()];
  work();
  const { user, system } = process.cpuUsage(cpuBefore);
  return { seconds: (performance.now() - start) / 1000, cpuSeconds: (user + system) / 1e6 };
}
