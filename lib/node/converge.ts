import { agentTokenMismatches } from "../checks/agent-token";
import { hasKubelet } from "../checks/node-health";
import { refusals } from "../checks/node-rules";
import { prove } from "../checks/prove";
import { requireOpenWindow } from "../checks/window";
import type { Context, RolloutContext } from "../cluster/context";
import type { NodePlan } from "../facts/plan";
import { recordClaim } from "../facts/record";
import { renderConfig } from "../k3s/config-files";
import { setEtcdDataAside } from "../k3s/datastore";
import { JOIN_FILE } from "../k3s/paths";
import { stopService } from "../k3s/service";
import { bullets, Failure, orFail } from "../local/errors";
import { type NodeSpec, nodeTimeoutSeconds } from "../spec/cluster";
import type { Config } from "../spec/config";
import { runsApi } from "../spec/roles";
import { sh, writeFile } from "../ssh/quote";
import { withReconnect } from "../ssh/reconnect";
import { Change } from "./change";
import { changeOf, track } from "./change-summary";
import { uncordon } from "./cordon";
import { withFirstLease } from "./first-lease";
import { isUpOnceSettled } from "./guard";
import { runHook } from "./hooks";
import { planNode } from "./plan";
import { prepareJoin } from "./prepare-join";
import { finishChange, restartNode, restartProcess, rollBackAndFail } from "./restart";
import { stage } from "./stage";
import { syncWithoutRestart } from "./sync";

/** Such as "server 2 of 3". */
function placeOf({ nodes }: Context, node: NodeSpec): string {
  const peers = nodes.filter(({ role, pool }) => role === node.role && pool === node.pool);
  return `${node.role} ${peers.indexOf(node) + 1} of ${peers.length}${node.pool === undefined ? "" : ` in ${node.pool}`}`;
}

const founds = (keys?: Config): boolean => keys !== undefined && keys.server === undefined;

/** Installs k3s on an empty host. `keys` are those to found or join with, from a caller that has prepared the cluster. */
async function join(context: RolloutContext, plan: NodePlan, keys?: Config): Promise<void> {
  const { node, facts } = plan;
  const host = context.cluster.host(node);
  const change = new Change(context, plan);
  const staged = await orFail(`${node.name} was not installed`, async () => {
    await runHook(host, node, "beforeInstall");
    return stage(context, plan);
  });
  const enter = async (): Promise<void> => {
    if (facts.unitFlags) {
      // A k3s that an interrupted deploy started keeps trying to join, and must not succeed while we prepare the cluster.
      const now = await planNode(context, node);
      if (now.action.kind !== "join") return carryOut(context, now);
      await stopService(host, node.role);
    }
    const replaced = await orFail(`${node.name} did not join`, async () => {
      const joining = keys ?? (await prepareJoin(context, node, facts));
      // The keys are written first, because a host with no data and a founder's keys would found a cluster at a reboot.
      if (facts.hasTombstone) {
        await host.run(sh`${writeFile(JOIN_FILE, renderConfig(joining))}; ${setEtcdDataAside(facts.dataDir)}`);
      }
      return restartProcess(change, () => change.install(staged, joining));
    });
    const finishing = finishChange(change, { ...replaced, mayLackNetwork: context.bringsOwnNetwork });
    const isFirstApi = founds(keys) && runsApi(node.config) && hasKubelet(node);
    await (isFirstApi ? withFirstLease(context.cluster, node.name, finishing) : finishing);
  };
  // etcd takes one new member at a time, whatever `sequential` says.
  const queueSeconds = nodeTimeoutSeconds(node.rollout) * context.servers.length;
  await (node.role === "server" ? context.session.withMembershipLock(node.name, queueSeconds, enter) : enter());
}

/** Proves a node whose process needs no restart, after starting it or repairing its files if the plan says so. */
async function confirm(context: RolloutContext, plan: NodePlan): Promise<void> {
  const { node, wanted, action, facts } = plan;
  const change = new Change(context, plan);
  const expected = { mayLackNetwork: context.bringsOwnNetwork };
  if (action.kind === "repair") {
    await orFail(`${node.name} was not repaired`, async () => change.install(await stage(context, plan)));
  }
  if (action.kind === "start" && !(await isUpOnceSettled(context, node))) {
    const replaced = await orFail(`${node.name} was not started`, () => restartProcess(change));
    return finishChange(change, { ...expected, ...replaced });
  }
  if (action.kind !== "none") return finishChange(change, { ...expected, mustSeeRenewal: action.kind === "finish" });
  const seen = await prove(context, node, { ...expected, version: wanted.version }).catch((error: unknown) =>
    rollBackAndFail(change, expected, error),
  );
  await syncWithoutRestart(context, plan, seen);
  await uncordon(context.cluster, node.name, seen);
  await recordClaim(change.host, facts.record, node, context.claim);
}

async function carryOut(context: RolloutContext, plan: NodePlan, keys?: Config): Promise<void> {
  const { cluster, log, clock } = context;
  const { node, wanted, action, facts } = plan;
  await context.session.confirmIfInDoubt();
  if (action.kind === "hold") {
    log.info(node.name, `held by ${node.heldBy}; it stays as it is`, "idle");
    await recordClaim(cluster.host(node), facts.record, node, context.claim);
    if (node.rollout.drain || facts.record?.change) await uncordon(cluster, node.name);
    return;
  }
  const mismatches = await agentTokenMismatches(context, [plan]);
  const problems = [...refusals(plan, context), ...mismatches.map(({ text }) => text)];
  if (problems.length > 0) throw new Failure(`${node.name} was not changed:\n${bullets(problems)}`);
  if (action.kind === "none") {
    await confirm(context, plan);
    return log.info(node.name, `healthy on ${wanted.version}; no restart needed`, "done");
  }

  const start = clock.now();
  const headlines = {
    join: `${founds(keys) ? "founding the cluster on" : "installing"} ${wanted.version}`,
    start: `its service is ${facts.service.state}; starting it`,
    finish: `already restarted on ${wanted.version}; proving it`,
    repair: "putting back the files of a change that was not finished",
  };
  const headline = action.kind === "restart" ? action.reason : headlines[action.kind];
  log.info(node.name, `${headline} (${placeOf(context, node)})`);
  if (action.kind === "join") await join(context, plan, keys);
  else await (action.kind === "restart" ? restartNode(context, plan) : confirm(context, plan));
  log.info(node.name, `ready in ${((clock.now() - start) / 1000).toFixed(1)} s`, "done");
}

/** Brings one node to its wanted state, and returns once it is proved healthy. */
export async function converge(context: RolloutContext, plan: NodePlan, keys?: Config): Promise<void> {
  if (plan.action.kind === "restart") requireOpenWindow(context, plan.node);
  const work = (): Promise<void> =>
    withReconnect(context.cluster.host(plan.node), async (isAgain) =>
      carryOut(context, isAgain ? await planNode(context, plan.node, plan.request) : plan, keys),
    );
  const change = changeOf(plan);
  await (change ? track(context.log, { ...change, isFounder: founds(keys) || undefined }, work) : work());
}
