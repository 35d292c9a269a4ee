import { lacksNetwork } from "../checks/add-ons";
import { joinsEtcd, proveMembership } from "../checks/etcd-cluster";
import { type Expectation, readReports } from "../checks/node-health";
import { type Proof, prove } from "../checks/prove";
import { requireOpenWindow } from "../checks/window";
import type { RolloutContext } from "../cluster/context";
import { installs, type NodePlan, type RestartKind } from "../facts/plan";
import { allFinished, orFail, stopIfAborted } from "../local/errors";
import { renewAgentToken } from "./agent-certificates";
import { Change, type OldProcess } from "./change";
import { releaseLease } from "./first-lease";
import { repointControlPlane } from "./founder";
import { guard } from "./guard";
import { requireReadyHook, runHook } from "./hooks";
import { restartBy } from "./restart-request";
import { rollback } from "./rollback";
import { stage } from "./stage";
import { syncWithoutRestart } from "./sync";

// The one restart procedure, for upgrades, config changes, forced restarts, reboots, new certificates and rollbacks.
// A plan has a `request` if a command asked for the restart. Then nothing is taken from the spec.

/** Restarts a node that has joined, and returns once its new process is proved healthy. */
export async function restartNode(context: RolloutContext, plan: NodePlan): Promise<void> {
  const { node, request: { kind = "restart" } = {} } = plan;
  const change = new Change(context, plan);
  const mayLackNetwork = await lacksNetwork(context, node);
  const outcome = kind === "restart" ? "was not restarted" : `did not finish its ${kind}`;
  let oldProcess: OldProcess | undefined;
  try {
    oldProcess = await orFail(`${node.name} ${outcome}`, async () => {
      await allFinished([guard(context, node, "early"), change.disruption.lookAhead()]);
      await change.disruption.awaitGates();
      // The guard and the gates can wait for so long that the lock lapses.
      await context.session.confirmIfInDoubt();
      await runHook(change.host, node, "beforeInstall");
      const staged = installs(plan) ? await stage(context, plan) : undefined;
      // Gates and downloads can take long.
      requireOpenWindow(context, node);
      await change.disruption.drain();
      // A restore starts its first server this way, with no request, and must not stop before that.
      if (plan.request) stopIfAborted(context.signal);
      const install = staged && (() => change.install(staged));
      return restartProcess(change, install, kind);
    });
    await finishChange(change, { ...oldProcess, mayLackNetwork });
  } catch (error) {
    if (!oldProcess) await change.callOff();
    await change.disruption.undo(error);
    throw error;
  }
}

/** Ends a node's process and starts the next, once the guard allows it. `write` changes the node's files first. */
export async function restartProcess(
  change: Change,
  write?: () => Promise<void>,
  kind: RestartKind = "restart",
): Promise<OldProcess> {
  const { context, plan, host } = change;
  const { node, action } = plan;
  await context.session.confirmIfInDoubt();
  await change.beforeRestart();
  await write?.();
  // The proof compares the new process with the old one, and with the node's last heartbeats.
  const replaces = await change.processToReplace();
  const [before] = await allFinished([
    action.kind === "join" ? {} : readReports(context, node).catch(() => undefined),
    context.session.confirm(),
  ]);
  await repointControlPlane(context, node);
  if (kind === "rotation" && node.role === "agent") await renewAgentToken(context.cluster, node);
  const stop = async (): Promise<void> => {
    await guard(context, node, "final");
    change.disruption.noteStop();
    await restartBy(kind, host, plan, change.atStop);
  };
  // Servers that are repaired together must not all pass the guard in the moment that the cluster recovers.
  await (node.role === "server" ? context.session.oneServerAtATime(stop) : stop());
  // A reboot has cleared the lock on that host.
  if (kind === "reboot") await context.session.confirm();
  return { replaces, before, mustSeeRenewal: before === undefined };
}

/** Proves the new process, waits for its gates and records the change. A node that fails is rolled back where that is safe. */
export async function finishChange(change: Change, expected: Omit<Proof, "version">): Promise<void> {
  const { context, plan, host } = change;
  const { node, wanted } = plan;
  const isFirstProof = plan.action.kind === "join" || plan.facts.record?.proved === undefined;
  try {
    const proved = await prove(context, node, { ...expected, version: wanted.version });
    // A hook may change the Node.
    const seen = (node.hooks.afterRestart ?? node.hooks.ready) === undefined ? proved : undefined;
    if (joinsEtcd(context, plan)) await proveMembership(context.cluster, node);
    await change.afterRestart();
    if (!plan.request) await syncWithoutRestart(context, plan, seen);
    await requireReadyHook(host, node);
    await allFinished([change.disruption.end(seen), isFirstProof && releaseLease(context.cluster, node.name)]);
  } catch (error) {
    await rollBackAndFail(change, expected, error);
  }
  await change.end("proved");
}

export function rollBackAndFail(change: Change, { mayLackNetwork }: Expectation, error: unknown): Promise<never> {
  return rollback({ change, mayLackNetwork, restart: (write) => restartProcess(change, write) }, error);
}
