import type { ClusterClient } from "../cluster/client";
import type { RolloutSession } from "../cluster/context";
import type { Kubernetes } from "../k3s/kubernetes";
import { type KubeNode, nodePath } from "../k3s/objects";
import { messageOf, PermanentError } from "../local/errors";
import type { Taint } from "../spec/taint";
import type { Host } from "../ssh/host";

/** Marks a cordon as ours, in the same write, so that a later deploy can lift it and lifts no one else's. */
export const OUR_CORDON = "cdktf-k3s/cordoned";
/** Says why our cordon was left on a node. */
export const CORDON_REASON = "cdktf-k3s/cordon-reason";
/** On the nodes that a rollout has yet to drain, so that evicted pods prefer the others. */
export const PENDING_TAINT: Taint = { key: "cdktf-k3s/pending", effect: "PreferNoSchedule" };

export function isPending({ spec }: KubeNode): boolean {
  return spec.taints?.some(({ key }) => key === PENDING_TAINT.key) ?? false;
}

/** The part of a patch that takes that taint off, if the Node has it. */
export function withoutPendingTaint(node: KubeNode): object | undefined {
  return isPending(node) ? { taints: node.spec.taints!.filter(({ key }) => key !== PENDING_TAINT.key) } : undefined;
}

/** Applies the merge patch that `change` gives for the Node as it is, and tries again if the Node changed meanwhile. */
export async function patchNode(
  cluster: ClusterClient,
  name: string,
  what: string,
  change: (node: KubeNode) => { metadata?: object; spec?: object } | undefined,
  signal?: AbortSignal,
): Promise<boolean> {
  if (await cluster.awaitsControlPlane()) return false;
  const attempt = async (api: Kubernetes): Promise<boolean> => {
    const node = await api.get<KubeNode>(nodePath(name));
    const patch = node && change(node);
    if (!patch) return false;
    const metadata = { ...patch.metadata, resourceVersion: node.metadata.resourceVersion };
    await api.patch(nodePath(name), { ...patch, metadata });
    return true;
  };
  return cluster.retryApi(name, what, attempt, signal);
}

export async function cordon(cluster: ClusterClient, name: string): Promise<void> {
  const patch = { metadata: { annotations: { [OUR_CORDON]: "true" } }, spec: { unschedulable: true } };
  const { signal } = cluster.environment;
  await patchNode(cluster, name, "cordon the Node", ({ spec }) => (spec.unschedulable ? undefined : patch), signal);
}

/** Lets pods onto the node again, by lifting our cordon and our taint. A Node that was just `seen` with neither is not read. */
export async function uncordon(cluster: ClusterClient, name: string, seen?: KubeNode): Promise<void> {
  if (seen && !isPending(seen) && !seen.metadata.annotations?.[OUR_CORDON]) return;
  let wasOurs = false;
  await patchNode(cluster, name, "uncordon the Node", (node) => {
    const spec = withoutPendingTaint(node);
    wasOurs = Boolean(node.metadata.annotations?.[OUR_CORDON]);
    if (!wasOurs) return spec && { spec };
    return {
      metadata: { annotations: { [OUR_CORDON]: null, [CORDON_REASON]: null } },
      spec: { ...spec, unschedulable: null },
    };
  });
  if (wasOurs) cluster.log.info(name, "uncordoned");
}

/** Leaves our cordon on a node that did not come back, and notes why for `status`. */
export async function keepCordon(cluster: ClusterClient, name: string, reason: string): Promise<void> {
  const patch = { metadata: { annotations: { [CORDON_REASON]: cluster.log.secrets.redact(reason) } } };
  const isOurs = await patchNode(cluster, name, "note why it stays cordoned", ({ metadata }) =>
    metadata.annotations?.[OUR_CORDON] ? patch : undefined,
  );
  if (isOurs) cluster.log.info(name, "it stays cordoned until a deploy or a command has proved it healthy");
}

/** Waits for work that tidies up after an error. Its own error is only logged, so that the first one is reported. */
export function cleanUp({ log, name }: Pick<Host, "log" | "name">, work: Promise<void>): Promise<void> {
  return work.catch((error: unknown) => log.info(name, `could not clean up: ${messageOf(error)}`));
}

/** Whether another rollout is known to hold the lock. It may be draining the same node, so nothing is tidied up then. */
export function hasLostLock(session: RolloutSession): Promise<boolean> {
  return session.confirmIfInDoubt().then(
    () => false,
    (error: unknown) => error instanceof PermanentError,
  );
}
