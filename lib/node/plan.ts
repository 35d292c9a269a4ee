import { settledStatus } from "../checks/add-ons";
import { isSilentlyRemoved } from "../checks/etcd-cluster";
import { hasKubelet } from "../checks/node-health";
import { isUnregistered } from "../checks/presence";
import type { Context } from "../cluster/context";
import { currentVersion, decide } from "../facts/decide";
import { hasJoined, isStillJoining } from "../facts/observe";
import type { NodePlan, RestartRequest } from "../facts/plan";
import { orFail } from "../local/errors";
import { type NodeSpec, runtimeOf } from "../spec/cluster";
import { oldestVersion } from "../spec/version";
import { planRestart } from "./restart-request";

/** Plans a node from a fresh look at its host. */
export async function planNode(context: Context, node: NodeSpec, request?: RestartRequest): Promise<NodePlan> {
  const seen = await context.cluster.observe(node);
  const facts = {
    ...seen,
    hasTombstone: seen.hasTombstone || (await isSilentlyRemoved(context.cluster, node, seen)),
    service: await settledStatus(context, node, seen.service),
  };
  if (request) return planRestart(request, context.cluster.host(node), node, facts);
  const wanted = runtimeOf(node);
  if (node.heldBy) {
    // Holding stops restarts only. An empty host joins, but must not get ahead of the servers.
    if (hasJoined(facts) && !isStillJoining(facts)) return { node, facts, wanted, action: { kind: "hold" } };
    const servers = await context.cluster.observeAll(context.servers);
    const version = oldestVersion([node.version, ...servers.flatMap(({ facts }) => currentVersion(facts) ?? [])])!;
    return { node, facts, wanted: { ...wanted, version }, action: decide(facts, { ...wanted, version }) };
  }
  // Ages are compared, not times, so the host's clock does not matter.
  const restartAfter = Date.parse(node.rollout.restartAfter ?? "");
  const maxAgeMs = restartAfter <= context.plannedAt ? context.clock.now() - restartAfter : Infinity;
  const action = decide(facts, wanted, maxAgeMs);
  if (action.kind === "none" && hasKubelet(node) && (await isUnregistered(context.cluster, node.name))) {
    return { node, facts, wanted, action: { kind: "restart", reason: "its Node was deleted", keepsFiles: true } };
  }
  return { node, facts, wanted, action };
}

/** The same, after waiting for the host to answer. */
export async function reachAndPlan(context: Context, node: NodeSpec, request?: RestartRequest): Promise<NodePlan> {
  // A host that this process has seen before usually answers.
  const plan = context.cluster.hasObserved(node) && (await planNode(context, node, request).catch(() => undefined));
  if (plan) return plan;
  await orFail(node.name, () => context.cluster.host(node).reach());
  return orFail(node.name, () => planNode(context, node, request));
}
