import type { ClusterClient, KnownNode } from "../cluster/client";
import { type Etcd, EtcdAlarm, type EtcdMember, type EtcdStatus } from "../k3s/etcd";
import { type KubeNode, memberNameOf, NODES } from "../k3s/objects";
import { serviceStatus } from "../k3s/service";
import { messageOf, PermanentError } from "../local/errors";
import { runsApi } from "../spec/roles";

/** How long a fault must last to count: three of etcd's election timeouts. */
export const SETTLE_SECONDS = 15;

export interface MemberHealth extends EtcdMember {
  /** The name of its node, as far as that can be told. */
  readonly node: string;
  /** Why it cannot be counted on. */
  readonly fault?: string;
  /** Whether it answered a read that needs the quorum, whatever else is wrong with its server. */
  readonly isServing: boolean;
  readonly isLeader: boolean;
  /** Present if it is serving. */
  readonly status?: EtcdStatus;
  readonly client: Etcd;
}

/** What a server's own host says. One that SSH cannot reach is judged by its etcd member alone. */
async function hostReport(cluster: ClusterClient, server: KnownNode): Promise<{ memberName?: string; fault?: string }> {
  try {
    const apiFault = cluster
      .apiOn(server)
      .then((api) => api.readyz())
      .then(() => undefined, messageOf);
    const [{ memberName, settings, record }, { state }] = await Promise.all([
      cluster.recall(server),
      serviceStatus(cluster.host(server), "server"),
    ]);
    // After a refused rename, two names in the state have one host.
    if (record && record.node !== server.name) return {};
    // A server in a crash loop can have a member that serves for a moment.
    if (state !== "active") return { memberName, fault: `its service is ${state}` };
    if (!runsApi(settings)) return { memberName };
    const fault = await apiFault;
    return { memberName, fault: fault === undefined ? undefined : `its API is not ready: ${fault}` };
  } catch {
    return {};
  }
}

/** Old releases name a member after the hostname, so the Node's annotation comes before the member's own name. */
async function nodeNameOf(cluster: ClusterClient, via: KnownNode, member: EtcdMember): Promise<string> {
  const nodes = await cluster
    .apiOn(via)
    .then((api) => api.list<KubeNode>(NODES, { labelSelector: "node-role.kubernetes.io/etcd", resourceVersion: "0" }))
    .catch(() => []);
  return (
    nodes.find((node) => memberNameOf(node) === member.name)?.metadata.name ??
    cluster.servers.find((server) => server.host === member.address)?.name ??
    (member.name.replace(/-[0-9a-f]{8}$/, "") || member.address)
  );
}

/** The health of every etcd member at this moment, as `server` reaches them, or another if it holds no member. */
export async function surveyEtcd(
  cluster: ClusterClient,
  server: KnownNode,
  { despiteAlarms = false } = {},
): Promise<MemberHealth[]> {
  const via = await cluster.withMember(server);
  const reporting = Promise.all(cluster.servers.map((other) => hostReport(cluster, other)));
  const members = await (await cluster.etcdOn(via)).members();
  const { memberName } = await cluster.recall(via);
  return Promise.all(
    members.map(async (member): Promise<MemberHealth> => {
      const client = await cluster.etcdOn(via, member.name === memberName ? undefined : member.address);
      const status = await client.serving({ despiteAlarms }).catch((error: unknown) => {
        if (error instanceof PermanentError) throw error;
        return `its etcd member is not serving: ${messageOf(error)}`;
      });
      const reports = await reporting;
      const owner = reports.findIndex((report) => report.memberName === member.name);
      const node = cluster.servers[owner]?.name ?? (await nodeNameOf(cluster, server, member));
      const isServing = typeof status !== "string";
      const fault = isServing ? reports[owner]?.fault : status;
      const isLeader = isServing && status.leader === member.id;
      return { ...member, node, client, isServing, isLeader, fault, status: isServing ? status : undefined };
    }),
  );
}

/** An alarm that any member reports. Under one, servers keep exiting, so each would pass for broken by itself. */
export async function findAlarm(cluster: ClusterClient): Promise<EtcdAlarm | undefined> {
  const answers = await Promise.allSettled(
    cluster.servers.map(async (server) => (await cluster.etcdOn(server)).serving()),
  );
  const faults = answers.map((answer): unknown => answer.status === "rejected" && answer.reason);
  return faults.find((fault) => fault instanceof EtcdAlarm);
}

type Vote = Pick<MemberHealth, "node" | "fault" | "isLearner">;

export function votersOf<T extends Vote>(members: readonly T[]): T[] {
  return members.filter((member) => !member.isLearner);
}

function healthyOthers(members: readonly Vote[], node: string): number {
  return votersOf(members).filter((member) => member.node !== node && member.fault === undefined).length;
}

/** Whether the others are a healthy majority while `node` is stopped, and still a member. */
export function survivesStop(members: readonly Vote[], node: string): boolean {
  return healthyOthers(members, node) > votersOf(members).length / 2;
}

/** Whether the others are a healthy majority of those that remain once `node` is no member. */
export function survivesRemoval(members: readonly Vote[], node: string): boolean {
  return healthyOthers(members, node) > votersOf(members).filter((member) => member.node !== node).length / 2;
}

/** Such as "cp-3 is down (its service is failed)". */
export function describeFaults(members: readonly Vote[], except?: string): string {
  return members
    .filter(({ node, fault }) => fault !== undefined && node !== except)
    .map(({ node, fault }) => `${node} is down (${fault})`)
    .join(" and ");
}
