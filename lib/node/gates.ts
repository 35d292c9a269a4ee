import { isDeepStrictEqual } from "node:util";
import type { Check } from "../checks/check";
import { PASS } from "../checks/check";
import { checkGate } from "../checks/gates";
import { type Condition, soak } from "../checks/soak";
import { type NotedWorkload, noteWorkloads } from "../checks/workloads";
import type { ClusterClient, KnownNode } from "../cluster/client";
import { describeWorkload } from "../k3s/workloads";
import { Failure } from "../local/errors";
import { type GateRules, waitsForAnything } from "../spec/gates";
import { runsApi } from "../spec/roles";
import { type Baseline, dropBaseline, readBaselines, saveBaseline } from "./baseline";
import { awaitUnfinished } from "./unfinished";
import { kubeletKeepsPods, workloadsAreBack } from "./workloads";

/** What is healthy now, with no fewer replicas than an interrupted run had noted. That run's pods may be gone. */
function merged(now: readonly NotedWorkload[], earlier: readonly NotedWorkload[]): NotedWorkload[] {
  const all = new Map(earlier.map((one) => [describeWorkload(one), { ...one, pods: [] as string[] }]));
  for (const one of now) {
    const before = all.get(describeWorkload(one));
    all.set(describeWorkload(one), { ...one, ready: Math.max(one.ready, before?.ready ?? 0) });
  }
  return [...all.values()];
}

/** What was noted this recently is not asked for again. */
export const FRESH_MS = 1_000;

/** The waits before and after one node's restart or removal. */
export class Gates {
  /** Present from `before` or `resume` until all has passed. */
  private baseline?: Baseline;
  private noted?: { readonly change: Baseline["change"]; readonly at: number };

  /** `rulesOf` gives the rules for the workloads of another node. `confirmLock` is called before a baseline is stored. */
  constructor(
    private readonly cluster: ClusterClient,
    private readonly node: KnownNode,
    private readonly rules: GateRules,
    private readonly rulesOf: (node: string) => GateRules = () => rules,
    private readonly confirmLock?: () => Promise<void>,
  ) {}

  get areSet(): boolean {
    return waitsForAnything(this.rules);
  }

  /** Whether what the gates wait for was noted before a restart, which a rollback could undo. */
  get followRestart(): boolean {
    return this.baseline !== undefined && this.baseline.change !== "removal";
  }

  /**
   * Waits for earlier changes and for the gates, and then stores what is healthy. A node that an interrupted run left
   * `halfChanged` does not wait, since it may be the cause of what they wait for.
   */
  async before(change: Baseline["change"], halfChanged = false): Promise<void> {
    const { cluster, node } = this;
    const { run } = cluster.environment;
    const stored = await readBaselines(cluster, node.name);
    // After a lost connection, the same run begins the change again.
    const own = stored.find((baseline) => baseline.node === node.name && (halfChanged || baseline.run === run.id));
    if (!own) {
      // Restarts of this run that are not finished are in this node's batch.
      const unfinished = stored.filter((other) => other.run !== run.id || other.change === "removal");
      for (const baseline of unfinished) {
        await awaitUnfinished(cluster, node.name, baseline, this.rulesOf(baseline.node));
      }
      const check = await this.wait(0, this.gates());
      if (check.outcome !== "pass") {
        throw new Failure(check.saw, { advice: "Fix that, or the gate in `rollout.gates`, and try again." });
      }
    }
    await this.note(change, own?.workloads ?? []);
  }

  /** Call it after work that can take long, since a replica that has become ready meanwhile must be back too. */
  async noteAgain(): Promise<void> {
    const { noted, baseline, cluster } = this;
    if (noted && cluster.clock.now() - noted.at > FRESH_MS) await this.note(noted.change, baseline?.workloads ?? []);
  }

  /** Takes up the baseline that an earlier run or step stored for this node, if there is one. */
  async resume(): Promise<void> {
    const { cluster, node } = this;
    if (!this.areSet || this.baseline || this.noted) return;
    // A server with only etcd is up before any API server is.
    if (node.role === "server" && !runsApi(node.config ?? {}) && !(await cluster.hasLiveServer())) return;
    this.baseline = (await readBaselines(cluster, node.name)).find((baseline) => baseline.node === node.name);
  }

  /** Waits for the workloads alone. */
  workloads(): Promise<Check> {
    return this.wait(0, this.baseline ? workloadsAreBack(this.cluster, this.baseline, this.rules) : []);
  }

  /** The same after a rollback. Its restart can end pods too, under the failed kubelet's limit, and their replacements count. */
  workloadsAfterRollback(): Promise<Check> {
    const { cluster, node, baseline, rules } = this;
    if (!baseline) return Promise.resolve(PASS);
    const kubelet = kubeletKeepsPods(cluster, node, baseline, rules, { mayEndPods: true });
    return this.wait(0, [...kubelet, ...workloadsAreBack(cluster, baseline, rules)]);
  }

  /** Waits for the workloads and the gates, through the soak. During a soak, the node must stay `healthy` too. */
  async after(healthy?: Condition): Promise<Check> {
    const { cluster, node, baseline, rules } = this;
    if (!baseline) return PASS;
    const check = await this.wait(rules.soakSeconds, [
      ...(healthy && rules.soakSeconds > 0 ? [healthy] : []),
      // A reboot ends every pod, so only the number that come back matters.
      ...(this.followRestart
        ? kubeletKeepsPods(cluster, node, baseline, rules, { mayEndPods: baseline.change === "reboot" })
        : []),
      ...workloadsAreBack(cluster, baseline, rules),
      ...this.gates(),
    ]);
    if (check.outcome === "pass") await this.forget();
    return check;
  }

  /** For a change that was called off. The baseline stays for the next run unless the workloads are back. */
  async forgetIfBack(): Promise<void> {
    const [condition] = this.baseline ? workloadsAreBack(this.cluster, this.baseline, this.rules) : [];
    if (!condition || (await condition.check()).outcome === "pass") await this.forget();
  }

  async forget(): Promise<void> {
    if (this.baseline) await dropBaseline(this.cluster, this.node.name);
    this.baseline = undefined;
  }

  private async note(change: Baseline["change"], earlier: readonly NotedWorkload[]): Promise<void> {
    const { cluster, node, rules } = this;
    const options = rules.workloads && { ...rules.workloads, isLeaving: change === "removal" };
    const now = options
      ? await cluster.retryApi(node.name, "note its workloads", (api) => noteWorkloads(api, node.name, options))
      : [];
    this.noted = { change, at: cluster.clock.now() };
    const workloads = merged(now, earlier);
    if (workloads.length + rules.gates.length + rules.soakSeconds === 0) return;
    const baseline: Baseline = { format: 1, node: node.name, run: cluster.environment.run.id, change, workloads };
    if (isDeepStrictEqual(baseline, this.baseline)) return;
    this.baseline = baseline;
    await saveBaseline(cluster, baseline, this.confirmLock);
  }

  private gates(): Condition[] {
    return this.rules.gates.map((gate) => ({
      timeoutSeconds: gate.timeoutSeconds,
      check: () => checkGate(this.cluster, this.node, gate),
    }));
  }

  private wait(seconds: number, conditions: readonly Condition[]): Promise<Check> {
    return soak(
      this.cluster,
      { subject: this.node.name, seconds, signal: this.cluster.environment.signal },
      conditions,
    );
  }
}
