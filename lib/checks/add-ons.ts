import type { Context } from "../cluster/context";
import { type KubeNode, readyCondition } from "../k3s/objects";
import { serviceStatus, type ServiceStatus } from "../k3s/service";
import type { Access } from "../spec/cluster";
import { sh } from "../ssh/quote";
import { checkReady } from "./node-health";

// An agent tells systemd that it is ready only once its network policy controller runs. That controller waits for the
// Node to be Ready and for the cloud's taint to go. Where users install the network plugin or the cloud controller
// themselves, they do so after the deploy, so the deploy must not wait for the service to be active.
//
// From September 2025 the controller also wants a `Ready` that was posted after its own start. If the kubelet was
// quicker, the next one comes 5 minutes later, and the agent runs pods meanwhile.

const CLOUD_TAINT = "node.cloudprovider.kubernetes.io/uninitialized";

export type AddOns = Pick<Context, "bringsOwnNetwork" | "bringsOwnCloudController">;

/** An agent that does not wait for the next `Ready` is active well before this. */
const START_MS = 30_000;
/** The controller asks every 2 s, so it has seen a `Ready` of this age. */
const SEEN_MS = 10_000;

/** Whether the node can be healthy from its start, with a service that is not active. */
export function mayStayActivating(addOns: AddOns, { role }: Pick<Access, "role">): boolean {
  return role === "agent" && (addOns.bringsOwnNetwork || addOns.bringsOwnCloudController);
}

function mayBeWaiting(addOns: AddOns, node: Pick<Access, "role">, service: ServiceStatus): boolean {
  const hasReason = mayStayActivating(addOns, node) || (node.role === "agent" && service.ageMs > START_MS);
  return hasReason && service.state === "activating" && service.process !== "";
}

function awaitsNextStatus({ nowMs, ageMs }: ServiceStatus, object: KubeNode): boolean {
  const postedMsAgo = nowMs - Date.parse(readyCondition(object)?.lastHeartbeatTime ?? "");
  return ageMs > START_MS && postedMsAgo > SEEN_MS && postedMsAgo <= ageMs;
}

/** The status, in which an agent counts as active if its Node shows that it waits for one of these alone. */
export function allowingForAddOns(
  addOns: AddOns,
  node: Pick<Access, "role">,
  service: ServiceStatus,
  object: KubeNode | undefined,
): ServiceStatus {
  if (!object || !mayBeWaiting(addOns, node, service)) return service;
  const isNotReady = readyCondition(object)?.status !== "True";
  const lacksCloud = object.spec.taints?.some(({ key }) => key === CLOUD_TAINT);
  const isExplained = isNotReady || (lacksCloud ? addOns.bringsOwnCloudController : awaitsNextStatus(service, object));
  const waits = checkReady(object, addOns.bringsOwnNetwork) === undefined && isExplained;
  return waits ? { ...service, state: "active" } : service;
}

/** The same, with a look at the Node where that matters. Without `seen`, it asks the host too. */
export async function settledStatus(context: Context, node: Access, seen?: ServiceStatus): Promise<ServiceStatus> {
  const service = seen ?? (await serviceStatus(context.cluster.host(node), node.role));
  if (!mayBeWaiting(context, node, service)) return service;
  // With no API to ask, the agent has another reason to wait, and is reported as it is.
  const object = await context.cluster.getNode(node.name).catch(() => undefined);
  return allowingForAddOns(context, node, service, object);
}

/** A Node that had its network plugin must have it again. With no API to ask, the plugin's config on the host tells. */
export async function lacksNetwork({ cluster, bringsOwnNetwork }: Context, node: Access): Promise<boolean> {
  if (!bringsOwnNetwork) return false;
  return cluster.getNode(node.name).then(
    (before) => checkReady(before, false) !== undefined,
    async () => (await cluster.host(node).run(sh`ls /etc/cni/net.d 2>/dev/null || :`)) === "",
  );
}
