import pLimit from "p-limit";
import type { Finding } from "../checks/check";
import { report } from "../checks/findings";
import { agentsBehind, offlineAgents, postponeFor, withoutOffline } from "../checks/offline";
import { requireOwnership } from "../checks/ownership";
import { requireServersAhead } from "../checks/servers-ahead";
import { requireOpenWindow } from "../checks/window";
import { HOSTS_AT_ONCE } from "../cluster/client";
import type { Context, RolloutContext } from "../cluster/context";
import { Failure, wasPostponed } from "../local/errors";
import { converge } from "../node/converge";
import { clearingPendingOnFailure } from "../node/pending";
import { reachAndPlan } from "../node/plan";
import { convergeAndRetire } from "../node/replace";
import { convergeAfterCanary, needsCanary, runsBesideOthers } from "../rollout/canary";
import { isLockMajority } from "../rollout/lock";
import { markPassedOver, passOver } from "../rollout/pass-over";
import { markPendingOnce } from "../rollout/pending";
import { hasUnhealthyPeer, roll, rollServerAfterPeers, toTasks } from "../rollout/roll";
import { failOutsideLock, withRollout } from "../rollout/session";
import { noteSnapshot, renewSnapshot, snapshotFirst } from "../rollout/snapshot-first";
import { finishUnfinished, mendHalfChanged } from "../rollout/unfinished";
import { followUpgradePath } from "../rollout/upgrade-path";
import { mayBePassedOver, type NodeSpec, type Role } from "../spec/cluster";
import { chooseFounder, foundingKeys } from "./bootstrap";
import { announce, claimHosts, examineAndStage, reachHosts } from "./preflight";
import { checkCluster } from "./ready";

// An apply runs these steps in this order: preflight, bootstrap, the upgrade path, each server, each agent outside a pool,
// each pool, ready, and the catch-up. A step may run in its own process, and a deploy that is tried again skips those that succeeded.
// A step that `continues` leaves the lock for the next. A node that must restart gets to `restartNode` through `converge`.

/** Finds out all that can be known before the first change, stages the downloads, and takes the snapshot. */
export async function preflight(given: Context): Promise<void> {
  const { id, cluster, servers, plannedAt } = given;
  const findings: Finding[] = [];
  const { context, reached } = await reachHosts(given, findings);
  const purpose = { kind: "deploy", time: plannedAt, continues: true } as const;
  if (!isLockMajority(cluster, reached)) await failOutsideLock(cluster, purpose, report(context, findings));
  await withRollout(cluster, purpose, async (session) => {
    // A boundary is where a rollout waits while it is paused.
    await session.boundary({ name: id, rollout: servers[0]!.rollout });
    const { plans, old, health, ownership, prepareRestarts } = await examineAndStage(context, reached, findings);
    if (!ownership || findings.length > 0) throw report(context, findings);
    await announce(context, plans);
    await Promise.all([session.catchUpServers(), snapshotFirst(context, plans, old, health)]);
    noteSnapshot(context);
    await claimHosts(context, [...old, ...plans], ownership);
    await prepareRestarts();
  });
}

/** Founds the cluster if every server answers and none holds a datastore. Nothing else ever founds one. */
export function bootstrap(context: Context): Promise<void> {
  return step(context, async (rollout) => {
    const founder = await chooseFounder(context);
    if (founder) await converge(rollout, founder, foundingKeys(context));
  });
}

/** Takes the servers through the releases of `upgradePath`. Their own steps then take them to `version`. */
export function upgradePath(context: Context): Promise<void> {
  return nodeStep(context, "upgradePath", followUpgradePath);
}

/** The step of one server, or of one agent outside a pool. */
export async function applyNode(given: Context, name: string): Promise<void> {
  const [node] = contacted(given, (candidate) => candidate.name === name);
  if (!node) return;
  await nodeStep(given, name, async (locked) => {
    await locked.session.boundary(node);
    const { context, online } = await passOver(locked, [node]);
    if (online.length === 0) return;
    const [plan, peersGoFirst] = await Promise.all([
      reachAndPlan(context, node),
      node.role === "server" && context.sequential && hasUnhealthyPeer(context, node),
    ]);
    await requireServersAhead(context, [plan]);
    if (plan.action.kind === "restart") requireOpenWindow(context, node);
    // This takes a snapshot only if this run skipped preflight.
    await renewSnapshot(context, plan);
    await markPendingOnce(context, [plan]);
    if (!peersGoFirst && !runsBesideOthers(context, node)) await mendHalfChanged(context, [plan]);
    if (peersGoFirst) await rollServerAfterPeers(context, plan);
    else if (needsCanary(context, plan)) await convergeAfterCanary(context, plan);
    else await convergeAndRetire(context, plan);
  });
}

/** The step of all servers, or of all agents outside pools, in the module, which has one resource for each role. */
export async function applyRole(context: Context, role: Role): Promise<void> {
  const isOwn = (node: NodeSpec): boolean => node.role === role && node.pool === undefined;
  if (role === "server" && context.sequential) {
    for (const { name } of context.servers) await applyNode(context, name);
  } else if (context.nodes.some(isOwn)) {
    await nodeStep(context, `${role}s`, (rollout) => rollNodes(rollout, contacted(context, isOwn)));
  }
}

export async function applyPool(context: Context, name: string): Promise<void> {
  const nodes = contacted(context, ({ pool }) => pool === name);
  await nodeStep(context, name, (rollout) => rollNodes(rollout, nodes));
}

/** Checks the whole cluster, and gives the lock up. A pause does not hold it, since no node is left to change. */
export function ready(context: Context): Promise<void> {
  return step(context, checkCluster, { continues: context.nodes.some(mayBePassedOver) });
}

/**
 * Visits the agents that this deploy or an earlier one passed over. It fails while any is offline, so that Terraform runs
 * it again. Nothing depends on this step, so that holds up no other resource.
 */
export function catchUp(context: Context): Promise<void> {
  const work: Work = async (rollout) => {
    const behind = await agentsBehind(context);
    await clearingPendingOnFailure(context.cluster, rollout.session, () => rollNodes(rollout, behind));
    const offline = offlineAgents(context).filter((node) => behind.includes(node));
    const done = behind.filter((node) => !offline.includes(node));
    if (done.length > 0) await finishUnfinished(context);
    await markPassedOver(context.cluster, done, false);
    postponeFor(offline);
  };
  return step(context, work, { continues: false });
}

async function rollNodes(given: RolloutContext, nodes: readonly NodeSpec[]): Promise<void> {
  const { context, online } = await passOver(given, nodes);
  const plans = await pLimit(HOSTS_AT_ONCE).map(online, (node) => reachAndPlan(context, node));
  await requireServersAhead(context, plans);
  for (const plan of plans.filter(({ node }) => node.role === "server")) await renewSnapshot(context, plan);
  await markPendingOnce(context, plans);
  await mendHalfChanged(context, plans);
  await roll(context, await toTasks(context, plans));
}

type Work = (rollout: RolloutContext) => Promise<void>;

/** Runs work under the lock, if the cluster is this state's. */
function step(context: Context, work: Work, { continues } = { continues: true }): Promise<void> {
  return withRollout(context.cluster, { kind: "deploy", time: context.plannedAt, continues }, async (session) =>
    work({ ...withoutOffline(context), session, claim: await requireOwnership(context) }),
  );
}

/** The same, unless another step has failed. Terraform would go on with all that does not depend on that step. */
async function nodeStep(context: Context, name: string, work: Work): Promise<void> {
  const topic = `failed-${context.id}`;
  const failed = context.run.notesOn(topic);
  if (failed.length > 0) throw new Failure(`${name} was left untouched, since ${failed.join(", ")} failed.`);
  await step(context, (rollout) =>
    clearingPendingOnFailure(context.cluster, rollout.session, () =>
      work(rollout).catch((error: unknown) => {
        if (!wasPostponed(error)) context.run.addNote(topic, name);
        throw error;
      }),
    ),
  );
}

/** The nodes that match and are not paused. */
function contacted({ nodes, log }: Context, matches: (node: NodeSpec) => boolean): NodeSpec[] {
  const own = nodes.filter(matches);
  for (const { name, paused } of own) if (paused) log.info(name, "paused; not contacted", "idle");
  return own.filter(({ paused }) => !paused);
}
