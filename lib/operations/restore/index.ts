import pLimit from "p-limit";
import { isEtcdMounted, presentToken, stagePart } from "../../k3s/datastore";
import { type KubeNode, NODES } from "../../k3s/objects";
import type { Snapshot } from "../../k3s/snapshot-file";
import { type StoredSnapshot, timestamp } from "../../k3s/snapshots";
import { Failure, messageOf } from "../../local/failure";
import { Interrupted, stopIfAsked } from "../../local/interrupt";
import { log } from "../../local/log";
import { persist } from "../../local/wait";
import { passwordIn } from "../../spec/token";
import { minorOf, OLDEST_MINOR } from "../../spec/version";
import type { Finding } from "../cluster-rules";
import { Deploy } from "../deploy";
import { stage } from "../node/change";
import { ready } from "../ready";
import { LOOK_WIDTH } from "../roll";
import { snapshotKindOf, saveForUser } from "../snapshot";
import { pathOfPart } from "../snapshot-fetch";
import { dropJournal } from "./journal";
import { asEmptied, isFromOtherCluster, loadedJournal, planRestore, type RestorePlan, restoreRefusals } from "./plan";
import { rebuild } from "./rebuild";
import { refusal, type Seen, stillServing, survey } from "./survey";
import { agentVersion, restoredDescription } from "./target";
import { describePlan, keptPlaces, nextSteps } from "./words";

export interface RestoreRequest {
  readonly snapshot: Snapshot;
  /** Where it lies, if on a server. */
  readonly stored?: StoredSnapshot;
  /** In place of the snapshot's own. */
  readonly version?: string;
  /** Nodes that are gone, and stay off. */
  readonly without: readonly string[];
  /** The hosts may hold another cluster than the snapshot's. */
  readonly replaceCluster: boolean;
}

export interface Restored {
  readonly snapshot: string;
  readonly version: string;
  readonly nodes: readonly { readonly name: string; readonly version: string }[];
  readonly kept: readonly { readonly path: string; readonly nodes: readonly string[] }[];
  /** The snapshot of the replaced cluster, if that was serving. */
  readonly undo?: string;
  readonly next: readonly string[];
}

/** The same hosts, with the versions that they will run. */
async function targetOf(props: Deploy, { snapshot, version: given, without }: RestoreRequest): Promise<Deploy> {
  if (snapshot.datastore !== snapshotKindOf(props)) {
    throw new Failure(
      `${snapshot.name} is a snapshot of ${snapshot.datastore}, and a datastore is never converted. Set \`datastore: "${snapshot.datastore}"\`, or choose another snapshot.`,
    );
  }
  const seen = await survey(props, without);
  const version = given ?? loadedJournal(seen, snapshot)?.version ?? snapshot.version;
  if (version === undefined) {
    throw new Failure(`${snapshot.name} does not tell which version of k3s took it. Name that with --k3s-version.`);
  }
  if (minorOf(version) < OLDEST_MINOR) {
    throw new Failure(`${snapshot.name} is from ${version}, and this library needs v1.${OLDEST_MINOR} or later.`);
  }
  const versionOf = ({ node, facts }: Seen): string =>
    node.role === "server" ? version : agentVersion(facts.binaryVersion ?? node.version, version);
  const description = restoredDescription(
    props.description,
    new Map(seen.map((one) => [one.node.name, versionOf(one)])),
  );
  // With no state to read, the hosts stay with the one that manages them.
  const owner = props.owner || (seen.find(({ facts }) => facts.record)?.facts.record?.cluster ?? "");
  return new Deploy(props.id, owner, description, props.fleet.projectDir, props.plannedAt);
}

async function serversOfOtherCluster({ fleet }: Deploy, seen: readonly Seen[], snapshot: Snapshot): Promise<string[]> {
  // A load that was cut off leaves a token for an authority that k3s made up.
  const servers = seen.filter(({ node, journal }) => node.role === "server" && journal?.isLoaded !== false);
  const tokens = await Promise.all(servers.map(({ node, facts }) => presentToken(fleet.host(node), facts.dataDir)));
  return servers.filter((_, i) => isFromOtherCluster(snapshot, tokens[i])).map(({ node }) => node.name);
}

async function stageAll(target: Deploy, { toClear }: RestorePlan): Promise<Finding[]> {
  const stageOne = (one: Seen): Promise<Finding[]> =>
    stage(target, asEmptied(one)).then(
      () => [],
      (error: unknown) => [{ node: one.node.name, text: messageOf(error) }],
    );
  return (await pLimit(LOOK_WIDTH).map(toClear, stageOne)).flat();
}

/** Finds out all that can be known before the first change, and stages the downloads. */
async function findOut(props: Deploy, target: Deploy, request: RestoreRequest): Promise<RestorePlan> {
  const { snapshot, stored, replaceCluster } = request;
  const seen = await survey(target);
  const strangers = await serversOfOtherCluster(target, seen, snapshot);
  const plan = planRestore(seen, snapshot, {
    holder: stored?.server,
    stamp: timestamp(),
    isOtherCluster: strangers.length > 0,
  });
  const absent = props.fleet.servers.filter(({ name }) => !seen.some(({ node }) => node.name === name));
  const findings = [
    ...(replaceCluster ? [] : strangers).map((node) => ({
      node,
      text: `it holds another cluster than the one that ${snapshot.name} was taken of. Check the snapshot and the stack. To replace that cluster, add --replace-cluster.`,
    })),
    ...restoreRefusals(plan),
    ...(await stillServing(target, plan.seed, absent)),
  ];
  if (![undefined, passwordIn(snapshot.token)].includes(props.description.token)) {
    const text =
      "`token` in the props is not the snapshot's, and a restored cluster has the token that it had then. Give it that one, or take it out.";
    findings.push({ node: plan.seed.node.name, text });
  }
  for (const { node, facts } of plan.toClear.filter((one) => one.node.role === "server")) {
    if (!(await isEtcdMounted(target.fleet.host(node), facts.dataDir))) continue;
    const text = `${facts.dataDir}/server/db/etcd is a mount point, and a restore must move it. Mount the disk at server/db.`;
    findings.push({ node: node.name, text });
  }
  if (findings.length === 0) findings.push(...(await stageAll(target, plan)));
  if (findings.length > 0) throw refusal(target.id, findings);
  return plan;
}

async function stageSnapshot({ fleet }: Deploy, { seed }: RestorePlan, request: RestoreRequest): Promise<void> {
  const { snapshot, stored } = request;
  for (const part of snapshot.parts) {
    const atHand = stored?.server === seed.node.name ? pathOfPart(stored, part.name) : undefined;
    await stagePart(fleet.host(seed.node), seed.facts.dataDir, part, atHand ?? (() => snapshot.read(part.name)));
  }
}

/** A cluster that still serves gets a last snapshot, which is the easy way back from a wrong restore. */
async function saveLast(target: Deploy): Promise<string | undefined> {
  if (!(await target.fleet.liveServer().catch(() => undefined))) return undefined;
  return saveForUser(target).then(
    ({ name, server }) => (log(server, `saved the cluster as it is now: ${name}`), name),
    (error: unknown) => void log(target.id, `warning: ${messageOf(error)}`),
  );
}

async function unlistedNodes({ id, fleet, nodes }: Deploy): Promise<string[]> {
  const objects = await persist(id, "list the Nodes", () => fleet.withApi((api) => api.list<KubeNode>(NODES)));
  return objects.map(({ metadata }) => metadata.name).filter((name) => !nodes.some((node) => node.name === name));
}

function unfinished(error: unknown): never {
  if (!(error instanceof Failure)) throw error;
  const wayOn =
    "The restore is not finished. Run the same command again: it goes on from here, and what was kept stays.";
  if (error instanceof Interrupted) throw new Interrupted(`Interrupted. ${wayOn}`);
  // The steps are a deploy's, and name a deploy as the way forward.
  throw new Failure(`${error.message.replace(/\bdeploy again\b/g, "restore again")}\n${wayOn}`, { cause: error });
}

/**
 * Makes the hosts of `props` one cluster with the snapshot's data, whatever they hold now. `approve` gets the plan in
 * words and the work, which it runs if the operator agrees.
 */
export async function restore(
  props: Deploy,
  request: RestoreRequest,
  approve: (plan: string, work: () => Promise<void>) => Promise<void>,
): Promise<Restored> {
  const target = await targetOf(props, request);
  let restored: Restored | undefined;

  const carryOut = async (plan: RestorePlan): Promise<void> => {
    const { seed, others, journal } = plan;
    if (!journal.isLoaded) await stageSnapshot(target, plan, request);
    const undo = journal.isLoaded ? undefined : await saveLast(target);
    stopIfAsked();
    await rebuild(target, plan).catch(unfinished);
    await ready(target).catch(unfinished);
    const next = nextSteps(props, plan, await unlistedNodes(target).catch(unfinished));
    const hosts = [seed, ...others];
    for (const { node, facts } of hosts.filter((one) => one === seed || one.journal)) {
      await dropJournal(target.fleet.host(node), facts.dataDir);
    }
    const nodes = hosts.map(({ node: { name, version } }) => ({ name, version }));
    restored = { snapshot: journal.name, version: journal.version, nodes, kept: keptPlaces(plan), undo, next };
  };

  // The lock comes before the question, so that what the operator agrees to is still true.
  await target
    .locked(async () => {
      const plan = await findOut(props, target, request);
      const absent = [...target.nodes.filter(({ paused }) => paused), ...props.outgoing.map(({ node }) => node)];
      const names = absent.map(({ name }) => name);
      await approve(describePlan(props.id, plan, names), () => carryOut(plan));
    }, true)
    .finally(() => target.fleet.close());
  return restored!;
}
