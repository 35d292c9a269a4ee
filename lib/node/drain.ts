import { awaitControllers } from "../checks/controllers";
import type { ClusterClient } from "../cluster/client";
import type { NodePlan } from "../facts/plan";
import { ApiError, type Kubernetes } from "../k3s/kubernetes";
import { controllerOf, fullName, type KubeNode, NODES, type Pod } from "../k3s/objects";
import { couldRun } from "../k3s/placement";
import { isReady, podsOn } from "../k3s/workloads";
import { Failure, PermanentError } from "../local/errors";
import { counted, inBrief } from "../local/lists";
import { waitFor } from "../local/wait";
import type { Drain } from "../spec/cluster";
import type { GateRules } from "../spec/gates";
import type { Member } from "../spec/input";
import { cordon } from "./cordon";
import { canGo, lastReplicas } from "./last-replica";

/** A restart leaves pods running, so those that an eviction would harm can stay. On a removal none can. */
export type Purpose = "restart" | "removal";

/** Daemon and static pods belong to their node, and finished ones run nothing. */
function isWorkload(pod: Pod): boolean {
  return (
    !["DaemonSet", "Node"].includes(controllerOf(pod)?.kind ?? "") &&
    !["Succeeded", "Failed"].includes(pod.status.phase ?? "")
  );
}

export function reasonToStay(pod: Pod, options: Drain): string | undefined {
  if (controllerOf(pod) === undefined) return "no controller would make it again";
  if (!options.deleteEmptyDirData && pod.spec.volumes?.some((volume) => volume.emptyDir)) {
    return "it has emptyDir data; see deleteEmptyDirData";
  }
  return undefined;
}

function mustGo(pod: Pod, options: Drain, purpose: Purpose): boolean {
  return purpose === "removal" || reasonToStay(pod, options) === undefined;
}

async function workloadsOn(api: Kubernetes, name: string, { podSelector = "" }: Drain): Promise<Pod[]> {
  const pods = await podsOn(api, name, podSelector).catch((error: unknown) => {
    throw error instanceof ApiError && error.status === 400
      ? new PermanentError(`rollout.drain.podSelector is not a label selector: ${error.message}`)
      : error;
  });
  return pods.filter(isWorkload);
}

/** Listing every Node for each drain is slow in a large pool, and one of the first few can nearly always take a pod. */
const SAMPLE = 20;

/** Whether another node could run any of the pods. With no pods, any other node will do. */
export async function canPodsMove(api: Pick<Kubernetes, "list">, name: string, pods: readonly Pod[]): Promise<boolean> {
  const takes = (node: KubeNode): boolean =>
    node.metadata.name !== name && (pods.length === 0 || pods.some((pod) => couldRun(pod, node)));
  const sample = await api.list<KubeNode>(NODES, { limit: String(SAMPLE) });
  return sample.some(takes) || (await api.list<KubeNode>(NODES)).some(takes);
}

/** Says why the pod is still there. */
async function evict(api: Kubernetes, pod: Pod): Promise<string> {
  const { name, namespace, deletionTimestamp } = pod.metadata;
  try {
    // policy/v1 came with Kubernetes v1.22. The eviction endpoint of every release takes the older version.
    const eviction = { apiVersion: "policy/v1beta1", kind: "Eviction", metadata: { name, namespace } };
    if (!deletionTimestamp) await api.post(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, eviction);
    return `${fullName(pod)} is stopping`;
  } catch (error) {
    if (error instanceof ApiError) return `${fullName(pod)} cannot be evicted (${error.message})`;
    throw error;
  }
}

/** One node's drain. */
export interface DrainRequest {
  readonly name: string;
  readonly options: Drain;
  readonly purpose: Purpose;
}

/** The pods that a drain would evict now, and those that would stay. Gives nothing if the drain would be skipped. */
export async function planDrain(
  api: Kubernetes,
  { name, options, purpose }: DrainRequest,
): Promise<{ leaving: Pod[]; staying: Pod[] } | undefined> {
  const pods = await workloadsOn(api, name, options);
  const leaving = pods.filter((pod) => mustGo(pod, options, purpose));
  if (purpose === "restart" && !(await canPodsMove(api, name, leaving))) return undefined;
  return { leaving, staying: pods.filter((pod) => !leaving.includes(pod)) };
}

/** The drains that these plans begin with. */
export function drainsBeforeRestart(plans: readonly NodePlan[]): DrainRequest[] {
  return plans.flatMap(({ node: { name, rollout }, action }) =>
    action.kind === "restart" && rollout.drain ? [{ name, options: rollout.drain, purpose: "restart" as const }] : [],
  );
}

/** The drains that the removals of these nodes begin with. */
export function drainsBeforeRemoval(members: readonly Member[]): DrainRequest[] {
  return members.flatMap(({ node: { name }, drain: options = {} }) =>
    options ? [{ name, options, purpose: "removal" as const }] : [],
  );
}

interface Care extends Pick<GateRules, "workloads"> {
  /** A drain can outlast its lock, so this comes before each round of evictions. */
  readonly confirmLock?: () => Promise<void>;
}

/** Cordons the node and evicts its pods, within their disruption budgets. The caller uncordons. */
export async function drain(
  cluster: ClusterClient,
  name: string,
  options: Drain,
  purpose: Purpose,
  { confirmLock, workloads }: Care = {},
): Promise<void> {
  const { signal } = cluster.environment;
  const plan = await cluster.retryApi(
    name,
    "list its pods",
    (api) => planDrain(api, { name, options, purpose }),
    signal,
  );
  if (!plan) return cluster.log.info(name, "not drained: no other node could take its pods");

  await cordon(cluster, name);
  cluster.log.info(name, `cordoned; evicting ${counted(plan.leaving.length, "pod")}`);
  for (const pod of plan.staying) cluster.log.info(name, `${fullName(pod)} stays: ${reasonToStay(pod, options)}`);
  if (plan.leaving.length > 0) await awaitControllers(cluster, name);
  const seconds = options.timeoutSeconds ?? 300;
  let found: Set<string> | undefined;
  let kept: string[] | undefined;
  const evictAll = async (api: Kubernetes): Promise<string | undefined> => {
    const pods = (await workloadsOn(api, name, options)).filter((pod) => mustGo(pod, options, purpose));
    // A pod that comes after the cordon is bound to the node, and would come again after each eviction.
    found ??= new Set(pods.map(({ metadata }) => metadata.uid));
    kept ??= workloads ? (await lastReplicas(api, pods, workloads.ignore)).map(fullName) : [];
    await confirmLock?.();
    const remaining: string[] = [];
    for (const pod of pods.filter(({ metadata }) => found!.has(metadata.uid))) {
      const waits = kept.includes(fullName(pod)) && isReady(pod) && !(await canGo(api, pod, found));
      remaining.push(waits ? `${fullName(pod)} stays until another replica is ready` : await evict(api, pod));
    }
    return remaining.join("; ") || undefined;
  };
  const wait = { subject: name, seconds, everyMs: 500, signal };
  const blocked = await waitFor(cluster, wait, () => cluster.withApi(evictAll));
  // A storage system keeps its own pod on the node for as long as a pod there uses a volume.
  const holders = plan.staying.filter(({ spec }) => spec.volumes?.some((volume) => volume.persistentVolumeClaim));
  const hint =
    holders.length > 0 ? ` It left ${inBrief(holders.map(fullName), 3)} on the node, with volumes in use.` : "";
  const advice = `Give the workload room or loosen its budget, or change \`rollout.drain\`.${hint}`;
  if (blocked !== undefined) throw new Failure(`the drain did not end within ${seconds} s: ${blocked}`, { advice });
}
