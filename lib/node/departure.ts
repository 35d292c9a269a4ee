import { PASS } from "../checks/check";
import { checkReady } from "../checks/node-health";
import { isRenewingLease } from "../checks/presence";
import type { ClusterClient } from "../cluster/client";
import type { RolloutSession } from "../cluster/context";
import { serviceStatus } from "../k3s/service";
import { Failure } from "../local/errors";
import { retry } from "../local/wait";
import type { GateRules } from "../spec/gates";
import type { Member } from "../spec/input";
import { cleanUp, hasLostLock, uncordon } from "./cordon";
import { drain } from "./drain";
import { Gates } from "./gates";
import { WORKLOAD_ADVICE } from "./workloads";

export interface Leaving {
  readonly cluster: ClusterClient;
  readonly member: Member;
  readonly session: RolloutSession;
  readonly rules: GateRules;
  /** Whether the node will come back under its name, on a new machine. */
  readonly isRebuild: boolean;
  /** Whether the node's own host answers, and is still this node. */
  readonly isReachable: boolean;
}

/** `Ready` outlives a kubelet, so this asks the host too. */
async function runsPods({ cluster, isReachable, member: { node } }: Leaving): Promise<boolean> {
  const object = await retry(cluster, node.name, "read its Node", () => cluster.getNode(node.name));
  if (checkReady(object, false) !== undefined) return false;
  const state = isReachable ? (await serviceStatus(cluster.host(node), node.role)).state : undefined;
  // An agent that waits for a cloud controller runs pods while it is still activating.
  const isInDoubt = state === undefined || state === "activating";
  return isInDoubt ? isRenewingLease(cluster, node.name) : state === "active";
}

/**
 * What one node's removal means for its pods. A node that is rebuilt may be the only place for some, so the wait for
 * them comes when its new machine has joined.
 */
export class Departure {
  private readonly gates: Gates;

  constructor(private readonly leaving: Leaving) {
    const { cluster, member, rules, session } = leaving;
    this.gates = new Gates(cluster, member.node, rules, undefined, () => session.confirmIfInDoubt());
  }

  /** Waits for the gates, drains the node, and waits for its pods to be ready elsewhere, while it can still take them back. */
  async movePods(): Promise<void> {
    const { cluster, member, session, isRebuild } = this.leaving;
    if (member.drain === false && !this.gates.areSet) return;
    // Pods on a dead node never finish stopping, and its removal may be what the gates are waiting for.
    if (!(await runsPods(this.leaving))) {
      await this.gates.resume();
      // What was noted before a restart counts on the node coming back.
      return this.gates.followRestart ? this.gates.forget() : undefined;
    }
    if (this.gates.areSet) await this.gates.before("removal");
    await session.confirmIfInDoubt();
    if (member.drain === false) return;
    await drain(cluster, member.node.name, member.drain ?? {}, "removal", {
      confirmLock: () => session.confirmIfInDoubt(),
      workloads: this.leaving.rules.workloads,
    });
    const check = isRebuild ? PASS : await this.gates.workloads();
    if (check.outcome === "pass") return session.confirmIfInDoubt();
    throw new Failure(`its pods did not become ready on other nodes: ${check.saw}`, { advice: WORKLOAD_ADVICE });
  }

  /** For a removal that was called off. */
  async undo(): Promise<void> {
    const { cluster, member, session } = this.leaving;
    if (await hasLostLock(session)) return;
    const host = cluster.host(member.node);
    await cleanUp(host, uncordon(cluster, member.node.name));
    await cleanUp(host, this.gates.forgetIfBack());
  }

  /** Waits for the workloads and the gates, once the node is out of the cluster. */
  async end(): Promise<void> {
    const check = this.leaving.isRebuild ? PASS : await this.gates.after();
    if (check.outcome === "pass") return;
    throw new Failure(`it is out of the cluster, but ${check.saw}`, { advice: "Try again when that has passed." });
  }
}
