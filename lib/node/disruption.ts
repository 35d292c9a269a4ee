import { type Check } from "../checks/check";
import { checkReady } from "../checks/node-health";
import { diagnose } from "../checks/diagnose";
import { NodeFault } from "../checks/prove";
import { SETTLE_SECONDS } from "../checks/quorum";
import type { Context, RolloutContext } from "../cluster/context";
import type { NodePlan } from "../facts/plan";
import { type KubeNode, NODES } from "../k3s/objects";
import { allFinished, Failure, messageOf } from "../local/errors";
import { byName, inBrief } from "../local/lists";
import { nodeTimeoutSeconds } from "../spec/cluster";
import { gateRulesOf } from "../spec/gates";
import { cleanUp, hasLostLock, keepCordon, uncordon } from "./cordon";
import { drain } from "./drain";
import { FRESH_MS, Gates } from "./gates";
import { rulesOfNode } from "./unfinished";

/** A node that fails during another's change takes replicas with it, and a rollback would not bring them back. */
async function othersThatAreDown({ cluster, nodes, bringsOwnNetwork }: Context, name: string): Promise<string[]> {
  const objects = byName(await cluster.retryApi(name, "list the Nodes", (api) => api.list<KubeNode>(NODES)));
  const others = nodes.filter((node) => node.name !== name && !node.paused && objects.has(node.name));
  return others.map((node) => node.name).filter((other) => checkReady(objects.get(other), bringsOwnNetwork));
}

/** What one node's restart means for its pods: the gates around it, and the drain. */
export class Disruption {
  private readonly gates: Gates;
  private health?: Check;
  private passedAt = -Infinity;
  private isDrained = false;
  private hasStopped = false;

  constructor(
    private readonly context: RolloutContext,
    private readonly plan: NodePlan,
  ) {
    this.gates = new Gates(
      context.cluster,
      plan.node,
      gateRulesOf(plan.node.rollout, context.sequential),
      (name) => rulesOfNode(context, name),
      () => context.session.confirmIfInDoubt(),
    );
  }

  /** Takes a look at the node's health, which the gates and the drain need first. It can run beside other checks. */
  async lookAhead(): Promise<void> {
    const { context, plan } = this;
    if (!this.gates.areSet && !plan.node.rollout.drain) return;
    const health = await diagnose(context, plan.node, 0, plan.facts.service).catch(() => undefined);
    if (health?.outcome === "pass") this.passedAt = context.clock.now();
  }

  /** Returns once the gates allow the node to be touched. */
  async awaitGates(): Promise<void> {
    const { node, facts, request } = this.plan;
    if (!this.gates.areSet || (await this.isUnhealthy("not held by the gates"))) return;
    await this.gates.before(request?.kind === "reboot" ? "reboot" : "restart", facts.record?.change !== undefined);
    // A gate can take long, and someone may have paused the rollout meanwhile.
    if (node.rollout.gates) await this.context.session.boundary(node);
  }

  /** Notes once more what is healthy, and drains the node if the props ask for it. */
  async drain(): Promise<void> {
    const { name, rollout } = this.plan.node;
    await this.gates.noteAgain();
    if (!rollout.drain || (await this.isUnhealthy("not drained"))) return;
    const confirmLock = (): Promise<void> => this.context.session.confirmIfInDoubt();
    await confirmLock();
    this.isDrained = true;
    await drain(this.context.cluster, name, rollout.drain, "restart", {
      confirmLock,
      workloads: rulesOfNode(this.context, name).workloads,
    });
  }

  /** Call it right before the node's process is ended. */
  noteStop(): void {
    this.hasStopped = true;
  }

  /** Uncordons a node that is proved healthy, and waits for its workloads and the gates. `seen` is its Node from the proof. */
  async end(seen?: KubeNode): Promise<void> {
    const { context, gates } = this;
    const { node } = this.plan;
    await allFinished([uncordon(context.cluster, node.name, seen), gates.resume()]);
    const check = await gates.after({
      timeoutSeconds: nodeTimeoutSeconds(node.rollout),
      check: () => diagnose(context, node, 0),
    });
    if (check.outcome === "pass") return;
    if (check.outcome === "unknown" || !gates.followRestart) throw new Failure(check.saw);
    const down = await othersThatAreDown(context, node.name);
    if (down.length === 0) throw new NodeFault(check.saw);
    throw new Failure(`${check.saw}. The cause may be that ${inBrief(down)} is not Ready.`);
  }

  /** The same for a node that was rolled back, and for its workloads alone. Returns what is still missing. */
  async endAfterRollback(): Promise<string | undefined> {
    await allFinished([uncordon(this.context.cluster, this.plan.node.name), this.gates.resume()]);
    const check = await this.gates.workloadsAfterRollback();
    if (check.outcome !== "pass") return check.saw;
    await this.gates.forget();
    return undefined;
  }

  /** Tidies up after a failure. A node that was stopped and is not seen to be back stays cordoned. */
  async undo(error: unknown): Promise<void> {
    const { context } = this;
    const { node } = this.plan;
    const host = context.cluster.host(node);
    if (this.isDrained && (await hasLostLock(context.session))) return;
    if (this.isDrained && (!this.hasStopped || (await context.cluster.hasLiveServer()))) {
      const isBack = !this.hasStopped || (await diagnose(context, node, 0).catch(() => undefined))?.outcome === "pass";
      const reason = `it did not come back: ${messageOf(error).split("\n")[0]}`;
      await cleanUp(
        host,
        isBack ? uncordon(context.cluster, node.name) : keepCordon(context.cluster, node.name, reason),
      );
    }
    if (!this.hasStopped) await cleanUp(host, this.gates.forgetIfBack());
  }

  /** An unhealthy node cannot stop its pods, and its repair must not wait for what it may have broken. */
  private async isUnhealthy(consequence: string): Promise<boolean> {
    const { node } = this.plan;
    if (this.context.clock.now() - this.passedAt < FRESH_MS) return false;
    // A failed check has waited for the node to settle, which need not be done twice.
    const health = this.health?.outcome === "fail" ? this.health : await diagnose(this.context, node, SETTLE_SECONDS);
    this.health = health;
    if (health.outcome === "fail") {
      this.context.log.info(node.name, `${consequence}, since it is unhealthy: ${health.saw}`);
    }
    return health.outcome === "fail";
  }
}
