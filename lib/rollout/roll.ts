import pLimit from "p-limit";
import { diagnose, diagnoseAll } from "../checks/diagnose";
import { SETTLE_SECONDS } from "../checks/quorum";
import type { Context, RolloutContext } from "../cluster/context";
import type { NodePlan } from "../facts/plan";
import { type KubeNode, NODES } from "../k3s/objects";
import { allOrFail, thoseThatSucceed } from "../local/errors";
import { byName } from "../local/lists";
import { planNode, reachAndPlan } from "../node/plan";
import { convergeAndRetire } from "../node/replace";
import type { NodeSpec } from "../spec/cluster";
import { type Need, schedule, type Task } from "../spec/schedule";
import { passOver } from "./pass-over";

export type PlannedTask = NodePlan & Pick<Task, "need" | "zone">;

/** Gives each agent's zone from its Node, or under `Replace` from that of the node that it replaces. */
async function zonesOf(
  { cluster, outgoing }: Context,
  plans: readonly NodePlan[],
): Promise<(node: NodeSpec) => string | undefined> {
  const needsZones = plans.some(({ node }) => node.role === "agent" && node.rollout.topologyKey !== undefined);
  // With no API to ask, no zone is known, and each agent changes alone.
  const objects = byName(needsZones ? await cluster.withApi((api) => api.list<KubeNode>(NODES)).catch(() => []) : []);
  return ({ name, slot, rollout: { topologyKey = "" } }) => {
    const old = outgoing.find(({ node }) => slot !== undefined && node.slot === slot);
    return objects.get(old?.node.name ?? name)?.metadata.labels?.[topologyKey];
  };
}

/** Checks the health of the nodes that are to restart, and says what each plan means for the schedule. */
export async function toTasks(context: Context, plans: readonly NodePlan[]): Promise<PlannedTask[]> {
  const restarts = plans.filter(({ action }) => action.kind === "restart");
  const checks = await diagnoseAll(context, restarts, (node) => diagnose(context, node, SETTLE_SECONDS));
  const failing = new Set(restarts.filter((_, i) => checks[i]!.outcome === "fail"));
  const failingServers = [...failing].filter(({ node }) => node.role === "server");
  const isOutage = failingServers.length > 1 && !(await context.cluster.hasLiveServer());
  const needOf = (plan: NodePlan): Need => {
    const { node, action, facts, request } = plan;
    if (failing.has(plan)) return isOutage || (!request && facts.service.state !== "active") ? "down" : "unhealthy";
    // Agents that a killed run left half changed go first and together, since each may hold up the others' workloads.
    if (node.role === "agent" && action.kind === "restart" && facts.record?.change) return "unhealthy";
    if (action.kind === "start" && node.role === "server") return "down";
    if (action.kind === "join" && node.slot === undefined) return "join";
    const replaces = context.outgoing.some((old) => old.node.slot === node.slot);
    return request || replaces || action.kind === "restart" || action.kind === "join" ? "change" : "check";
  };
  const zoneOf = await zonesOf(context, plans);
  return plans.map((plan) => ({ ...plan, need: needOf(plan), zone: zoneOf(plan.node) }));
}

/**
 * The servers that one server's step works on. A chain of resources cannot reorder itself, so the step takes over those
 * that the schedule puts first: the unhealthy, the missing before a restart, and the stopped if it is down itself.
 */
export function tasksOfServerStep(own: NodePlan, servers: readonly PlannedTask[]): PlannedTask[] {
  const isDown = own.facts.service.state !== "active" && own.action.kind !== "join";
  return servers.filter(({ node, action, need }) => {
    if (node === own.node) return true;
    if (action.kind === "start") return isDown;
    return need === "join" ? own.action.kind === "restart" : need === "down" || need === "unhealthy";
  });
}

/** The work on one node, when its turn has come. */
export type Visit = (context: RolloutContext, plan: NodePlan) => Promise<void>;

/** Carries out the tasks by the schedule, each from a fresh look at its host. After a failure it starts no more. */
export async function roll(
  given: RolloutContext,
  tasks: readonly PlannedTask[],
  visit: Visit = convergeAndRetire,
): Promise<void> {
  let hasFailed = false;
  const carryOut = async ({ node, request }: PlannedTask): Promise<void> => {
    try {
      if (!hasFailed) await given.session.boundary(node);
      if (hasFailed) return;
      const { context, online } = await passOver(given, [node], { isDeploy: !request });
      if (online.length > 0) await visit(context, await reachAndPlan(context, node, request));
    } catch (error) {
      hasFailed = true;
      throw error;
    }
  };
  for (const batch of schedule(given, tasks)) {
    const limit = pLimit(batch.width);
    await allOrFail(batch.tasks.map((task) => limit(carryOut, task)));
  }
}

/** One quick look at each other server, which usually spares a plan for each. */
export async function hasUnhealthyPeer(context: Context, node: NodeSpec): Promise<boolean> {
  const peers = context.servers.filter((server) => server !== node && !server.paused);
  const checks = await thoseThatSucceed(peers.map((peer) => diagnose(context, peer, 0)));
  return checks.some(({ outcome }) => outcome === "fail");
}

/** Carries out one server's plan, after those of the other servers that must go first. */
export async function rollServerAfterPeers(context: RolloutContext, own: NodePlan): Promise<void> {
  const servers = context.servers.filter(({ paused }) => !paused);
  const planning = servers.map(async (server) => (server === own.node ? own : planNode(context, server)));
  const tasks = tasksOfServerStep(own, await toTasks(context, await thoseThatSucceed(planning)));
  const first = tasks.filter(({ need }) => need !== "change" && need !== "check").map(({ node }) => node.name);
  const why = "servers that are unhealthy or missing go before healthy ones";
  if (tasks.length > 1) context.log.info(own.node.name, `first ${first.join(", ")}: ${why}`);
  await roll(context, tasks);
}
