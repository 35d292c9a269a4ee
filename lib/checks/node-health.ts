import type { Context } from "../cluster/context";
import { hasJoined } from "../facts/observe";
import type { Kubernetes } from "../k3s/kubernetes";
import { type KubeNode, type Lease, leasePath, nodePath, readyCondition } from "../k3s/objects";
import type { ServiceStatus } from "../k3s/service";
import { allFinished } from "../local/errors";
import type { NodeSpec } from "../spec/cluster";
import { isOn } from "../spec/config";
import { runsApi, runsEtcd } from "../spec/roles";
import { type Check, couldNotAsk, failedIf, PASS, worstOf } from "./check";
import { checkOwnApi, checkOwnMember } from "./server";

/** The times that a kubelet last wrote into its Lease and its status. */
export interface KubeletReports {
  readonly renewed?: string;
  readonly posted?: string;
}

export interface Expectation {
  /** The kubelet's version, when it matters. */
  readonly version?: string;
  /** A process that must be gone. */
  readonly replaces?: string;
  /** What the old process had written. After a clock has stepped back, that would pass for new by its time alone. */
  readonly before?: KubeletReports;
  /** A Node that waits only for a network plugin passes. */
  readonly mayLackNetwork: boolean;
}

/** A Lease is renewed every 10 s, and the node counts as gone after 40. */
const LEASE_MS = 40_000;

/** These kubelets post no status after a restart unless it has changed, so their Lease is the only fresh evidence. */
const MAY_POST_NO_STATUS = /^v1\.32\.[0-2]\b/;

export const OLD_PROCESS_RUNS = "the old process has not stopped";

export function checkService(service: ServiceStatus, { replaces }: Expectation): string | undefined {
  if (replaces && service.process === replaces) return OLD_PROCESS_RUNS;
  return service.state === "active" ? undefined : `the service is ${service.state}`;
}

export function checkReady(node: KubeNode | undefined, mayLackNetwork: boolean): string | undefined {
  if (!node) return "the Node is not registered";
  const ready = readyCondition(node);
  const lacksOnlyNetwork = /^(container )?runtime network not ready/.test(ready?.message ?? "");
  if (ready?.status === "True" || (mayLackNetwork && ready?.status === "False" && lacksOnlyNetwork)) return undefined;
  return `the Node is not Ready: ${ready?.message ?? "it has no status yet"}`;
}

function reportsIn(node: KubeNode | undefined, lease: Lease | undefined): KubeletReports {
  return { renewed: lease?.spec.renewTime, posted: node && readyCondition(node)?.lastHeartbeatTime };
}

/** What the API has from a kubelet. */
export type KubeletObjects = [node: KubeNode | undefined, lease: Lease | undefined];

export function readKubelet(api: Kubernetes, name: string): Promise<KubeletObjects> {
  return Promise.all([api.get<KubeNode>(nodePath(name)), api.get<Lease>(leasePath(name))]);
}

export async function readReports({ cluster }: Context, node: NodeSpec): Promise<KubeletReports> {
  if (!hasKubelet(node) || (await cluster.awaitsControlPlane())) return {};
  return reportsIn(...(await cluster.withApi((api) => readKubelet(api, node.name))));
}

function isNew(
  report: keyof KubeletReports,
  reports: KubeletReports,
  service: ServiceStatus,
  { before }: Expectation,
): boolean {
  return Date.parse(reports[report] ?? "") >= service.nowMs - service.ageMs && reports[report] !== before?.[report];
}

export function checkLease(
  lease: Lease | undefined,
  service: ServiceStatus,
  expected: Expectation,
): string | undefined {
  const reports = reportsIn(undefined, lease);
  if (!isNew("renewed", reports, service, expected)) return "the kubelet has not renewed its Lease since it started";
  return service.nowMs - Date.parse(reports.renewed!) > LEASE_MS
    ? "the kubelet has stopped renewing its Lease"
    : undefined;
}

function checkVersion(node: KubeNode, { version }: Expectation): string | undefined {
  const reported = node.status.nodeInfo?.kubeletVersion;
  return version === undefined || reported === version ? undefined : `the kubelet reports ${reported}, not ${version}`;
}

export function checkStatus(node: KubeNode, service: ServiceStatus, expected: Expectation): string | undefined {
  const isPosted =
    isNew("posted", reportsIn(node, undefined), service, expected) ||
    MAY_POST_NO_STATUS.test(node.status.nodeInfo?.kubeletVersion ?? "");
  const posting = isPosted ? undefined : "the kubelet has not posted its status since it started";
  return checkVersion(node, expected) ?? posting ?? checkReady(node, expected.mayLackNetwork);
}

/** `Ready` stays True for half a minute after a kubelet stops, so only what the present process posted counts. */
export function checkKubelet(
  node: KubeNode | undefined,
  lease: Lease | undefined,
  service: ServiceStatus,
  expected: Expectation,
): string | undefined {
  if (!node) return "the Node is not registered";
  return checkVersion(node, expected) ?? checkLease(lease, service, expected) ?? checkStatus(node, service, expected);
}

/** Checks every part that the node's role has, given its service's status of a moment ago. */
export async function checkNode(
  { cluster, datastore }: Context,
  node: NodeSpec,
  service: ServiceStatus,
  expected: Expectation,
  read = (api: Kubernetes): Promise<KubeletObjects> => readKubelet(api, node.name),
): Promise<Check> {
  const fault = checkService(service, expected);
  if (fault !== undefined) return failedIf(fault);
  const kubelet = async (api: Kubernetes): Promise<Check> =>
    hasKubelet(node) ? failedIf(checkKubelet(...(await read(api)), service, expected)) : PASS;
  if (node.role === "agent") return cluster.withApi(kubelet).catch(couldNotAsk);

  if (!hasJoined(await cluster.recall(node))) return failedIf("it has not joined the cluster");
  const member = datastore === "etcd" && runsEtcd(node.config) ? checkOwnMember(cluster, node) : PASS;
  if (runsApi(node.config)) {
    const throughOwnApi = cluster.apiOn(node).then(kubelet).catch(couldNotAsk);
    return worstOf(await allFinished([member, checkOwnApi(cluster, node), throughOwnApi]));
  }
  const etcd = await member;
  if (etcd.outcome !== "pass" || !hasKubelet(node) || (await cluster.awaitsControlPlane())) return etcd;
  return cluster.withApi(kubelet).catch(couldNotAsk);
}

export function hasKubelet(node: NodeSpec): boolean {
  return !isOn(node.config["disable-agent"]);
}
