import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { agentTokenMismatches } from "../checks/agent-token";
import type { Finding } from "../checks/check";
import { checkHealth, type HealthReport } from "../checks/cluster-health";
import { foreignHosts, mismatchedJoiners, replacementVersionStep } from "../checks/cluster-rules";
import { serversInOtherEtcd } from "../checks/etcd-cluster";
import { eachNode, eachPlan } from "../checks/findings";
import { refusals } from "../checks/node-rules";
import { findOffline, withoutOffline } from "../checks/offline";
import { isProtected, judgeOwnership, type Owned } from "../checks/ownership";
import { isRenewingLease, nameInUse } from "../checks/presence";
import { protectionRefusals } from "../checks/removal-rules";
import { roundRefusals } from "../checks/rounds";
import { skippedRemovals } from "../checks/skipped-removals";
import { tokenMismatch } from "../checks/token";
import { joinsDuringEncryption } from "../checks/unfinished-encryption";
import { userFileRefusals } from "../checks/user-files";
import { HOSTS_AT_ONCE, type Observed } from "../cluster/client";
import type { Context } from "../cluster/context";
import { hasJoined } from "../facts/observe";
import { installs, type NodePlan } from "../facts/plan";
import { recordClaim } from "../facts/record";
import { roundsOf } from "../facts/rounds";
import { counted } from "../local/lists";
import { budgetRefusals } from "../node/budgets";
import { planNode } from "../node/plan";
import { stage } from "../node/stage";
import { workAhead } from "../node/work-ahead";
import { drainsOfDeploy } from "../rollout/pending";
import { unfinishedRestores } from "../rollout/restore-journal";
import type { NodeSpec } from "../spec/cluster";
import { runsApi } from "../spec/roles";
import { withReconnect } from "../ssh/reconnect";

/** The kubeconfig has the first API server's `host`, which may mean something to SSH alone. */
export async function endpointWarning({ description, servers, cluster }: Context): Promise<string | undefined> {
  const first = servers.find(({ config }) => runsApi(config))!;
  if (description.apiAddress !== undefined || first.paused) return undefined;
  const { hostName, isDirect } = await cluster.host(first).route();
  if (isDirect && hostName === first.host) return undefined;
  const how = isDirect ? `~/.ssh/config turns into ${hostName}` : "SSH reaches through a jump host or a ProxyCommand";
  return `the kubeconfig names ${first.host}, which ${how}. Unless kubectl reaches that too, set \`apiAddress\``;
}

/** Says what the deploy is about to do. */
export async function announce(context: Context, plans: readonly NodePlan[]): Promise<void> {
  const { id, log } = context;
  const warning = await endpointWarning(context);
  if (warning) log.warn(id, warning);
  const count = (kind: string): number => plans.filter(({ action }) => action.kind === kind).length;
  // A node's own step may not run, so only the work that an edit asks for is promised.
  const changing = plans.filter(
    ({ action, facts, wanted }) =>
      action.kind === "join" || (action.kind === "restart" && !isDeepStrictEqual(facts.record?.proved, wanted)),
  );
  log.emit({ type: "plan", nodes: Object.fromEntries(changing.map(({ node }) => [node.name, ""])) });
  const counts = `${count("join")} to install, ${count("restart")} to restart, ${count("hold")} held`;
  log.info(id, `preflight passed on ${counted(plans.length, "host")}: ${counts}`);
}

export interface Examination {
  readonly plans: readonly NodePlan[];
  /** Under `Replace`, the servers on old machines that are still in the cluster. */
  readonly old: readonly Observed[];
  readonly health: HealthReport;
  /** Absent if the cluster is not this state's. */
  readonly ownership?: Owned;
}

/** An empty host cannot take the name of a node that still runs elsewhere. */
async function namesInUse({ cluster }: Context, plans: readonly NodePlan[], findings: Finding[]): Promise<void> {
  const joiners = plans.filter(({ action, facts }) => action.kind === "join" && facts.service.process === "");
  // With no API to ask, the node's own step does.
  if (joiners.length === 0 || !(await cluster.hasLiveServer())) return;
  await eachPlan(joiners, findings, async ({ node: { name } }) => {
    if (await isRenewingLease(cluster, name)) findings.push({ node: name, text: nameInUse(name) });
  });
}

/** Under `Replace`, Terraform removes a slot last, when preflight may have turned the protection off on the hosts. */
async function protectedSlots(context: Context, servers: readonly Observed[]): Promise<Finding[]> {
  const [wanted, recorded] = [context.description.deletionProtection, isProtected(servers)];
  if (wanted ? context.outgoing.length === 0 : !recorded) return [];
  const members = (await context.deployed.members(context.id)).map(({ node }) => node);
  const deployed = [...new Map(members.map((node) => [node.slot ?? node.name, node])).values()];
  const dropped = deployed.filter(
    ({ slot }) => slot !== undefined && !context.nodes.some((node) => node.slot === slot),
  );
  return protectionRefusals(context.id, deployed, dropped);
}

/**
 * Looks at `nodes`, and adds to `findings` why they must not be deployed. It changes no host, unless `prepare` does.
 * `future` are the plans of hosts that are not there yet. Only the rules that ask nothing of a host apply to those.
 */
export async function examine(
  context: Context,
  nodes: readonly NodeSpec[],
  findings: Finding[],
  prepare: (plan: NodePlan) => Promise<unknown> = () => Promise.resolve(),
  future: readonly NodePlan[] = [],
): Promise<Examination> {
  findings.push(...userFileRefusals(context));
  const plans = await eachNode(nodes, findings, (node) => planNode(context, node));
  const old = (await context.cluster.observeAll(context.oldServers)).filter(({ facts }) => hasJoined(facts));
  const seenServers = [...old, ...plans].filter(({ node }) => node.role === "server");
  const ownership = await judgeOwnership(context, seenServers);
  if ("refusal" in ownership) {
    findings.push({ node: context.id, text: ownership.refusal });
    return { plans, old, health: { findings: [], healthyServers: [], isWhole: false } };
  }
  const sawAllServers = context.cluster.servers.length === seenServers.length;
  const outsiders = foreignHosts([...old, ...plans], sawAllServers);
  const servers = seenServers.map(({ node }) => node);
  if (outsiders.length === 0) outsiders.push(...(await serversInOtherEtcd(context.cluster, servers)));
  const all = [...plans, ...future];
  const rounds = roundsOf(context.description, all);
  const guesses = new Map(future.map((plan) => [plan.node.name, refusals(plan, context)]));
  const isSeen = ({ node, text }: Finding): boolean => !guesses.get(node)?.includes(text);
  findings.push(
    ...outsiders,
    ...(await roundRefusals(context, rounds, old)).filter(isSeen),
    ...replacementVersionStep(all, old, context.allowed),
    ...mismatchedJoiners(all, old),
    ...joinsDuringEncryption(all, old),
    ...(await protectedSlots(context, seenServers)),
    ...(await skippedRemovals(context, plans)),
    ...(await unfinishedRestores(context, plans)),
    ...(await tokenMismatch(context, [...plans, ...old])),
    ...(outsiders.length === 0 ? await agentTokenMismatches(context, plans) : []),
  );
  const isFit = (i: number): boolean => rounds.every((round) => refusals(round.plans[i]!, context).length === 0);
  const fit = plans.filter((_, i) => isFit(i));
  // A host keeps one staged release, so the one that it needs first is staged last.
  const prepareAll = async (plan: NodePlan): Promise<void> => {
    const own = rounds.map((round) => round.plans[plans.indexOf(plan)]!).filter(installs);
    for (const one of own.toReversed()) {
      await prepare({ ...one, facts: own.length > 1 ? { ...plan.facts, staged: [] } : plan.facts });
    }
  };
  const [health, blockedDrains] = await Promise.all([
    checkHealth(context, outsiders.length > 0 ? [] : plans),
    budgetRefusals(context.cluster, outsiders.length > 0 ? [] : drainsOfDeploy(context, fit)),
    eachPlan(outsiders.length > 0 ? [] : fit, findings, prepareAll),
    namesInUse(context, outsiders.length > 0 ? [] : fit, findings),
  ]);
  findings.push(...health.findings, ...blockedDrains);
  return { plans, old, health, ownership };
}

/**
 * The nodes whose hosts answer in time. Waiting for a machine to boot costs nothing, so all are waited for at once.
 * In the context that it gives, the agents that are passed over are `paused`.
 */
export async function reachHosts(
  given: Context,
  findings: Finding[],
): Promise<{ context: Context; reached: NodeSpec[] }> {
  findings.push(...(await findOffline(given, given.nodes)));
  const context = withoutOffline(given);
  const contacted = context.nodes.filter(({ paused }) => !paused);
  const reach = async (node: NodeSpec): Promise<NodeSpec> => (await context.cluster.host(node).reach(), node);
  return { context, reached: await eachNode(contacted, findings, reach, Infinity) };
}

/** Examines the nodes, and stages their downloads. `prepareRestarts` is for a deploy that is not refused. */
export async function examineAndStage(
  context: Context,
  nodes: readonly NodeSpec[],
  findings: Finding[],
): Promise<Examination & { prepareRestarts: () => Promise<unknown> }> {
  const { cluster } = context;
  const lastStaged = new Map<string, { plan: NodePlan; binary?: string }>();
  const examination = await examine(context, nodes, findings, (plan) =>
    withReconnect(cluster.host(plan.node), async (isAgain) => {
      const { staged } = isAgain ? await cluster.observe(plan.node) : plan.facts;
      const { binary } = await stage(context, { ...plan, facts: { ...plan.facts, staged } });
      lastStaged.set(plan.node.name, { plan, binary });
    }),
  );
  const prepareRestarts = (): Promise<unknown> =>
    pLimit(HOSTS_AT_ONCE).map([...lastStaged.values()], ({ plan, binary }) =>
      binary ? workAhead(context, plan, binary) : undefined,
    );
  return { ...examination, prepareRestarts };
}

/** Records the owner on each host. The servers go first, since their records decide who owns the cluster. */
export async function claimHosts(
  { id, cluster, log }: Context,
  hosts: readonly Observed[],
  { claim, notice }: Owned,
): Promise<void> {
  if (notice) log.info(id, notice);
  for (const role of ["server", "agent"]) {
    const own = hosts.filter(({ node }) => node.role === role);
    await pLimit(HOSTS_AT_ONCE).map(own, ({ node, facts }) =>
      withReconnect(cluster.host(node), () => recordClaim(cluster.host(node), facts.record, node, claim)),
    );
  }
}
