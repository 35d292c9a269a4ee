import { type Check, failedIf } from "../checks/check";
import type { MemberHealth } from "../checks/quorum";
import type { ClusterClient, KnownNode } from "../cluster/client";
import { type KubeNode, leasePath, nodePasswordPath, nodePath } from "../k3s/objects";
import { Failure } from "../local/errors";
import type { Log } from "../local/log";
import { retry, waitFor } from "../local/wait";

/**
 * Takes a member out through etcd's own API, which every release has, and which needs no Node. What a guard saw does
 * not hold for a later try, so `obstacle` is asked before each.
 */
export async function removeEtcdMember(
  cluster: ClusterClient,
  member: MemberHealth,
  via: KnownNode,
  obstacle?: () => Promise<string | undefined>,
): Promise<void> {
  const etcd = await cluster.etcdOn(await cluster.withMember(via, { name: member.node }));
  let tries = 0;
  // etcd refuses until its members have been connected for 5 s.
  await retry(cluster, member.node, "remove its etcd member", async () => {
    const isAgain = tries++ > 0;
    if (!(await etcd.members()).some(({ id }) => id === member.id)) return;
    const fault = isAgain ? await obstacle?.() : undefined;
    if (fault !== undefined) throw new Failure(fault);
    await etcd.removeMember(member.id);
  });
  cluster.log.info(member.node, `etcd: removed the member ${member.name || member.address}`);
}

/** Whether a member is out of etcd, according to another member that has a quorum. */
export async function checkRemoved(cluster: ClusterClient, member: MemberHealth): Promise<Check> {
  const members = await (await cluster.etcdOn(await cluster.liveMember({ name: member.node }))).members();
  return failedIf(members.some(({ id }) => id === member.id) ? "it is still a member" : undefined);
}

/** Deletes a Node, its password and its Lease, if there are any, and waits until k3s's finalizers have let it go. */
export async function deleteNodeObject(cluster: ClusterClient, name: string): Promise<void> {
  let existed = false;
  const fault = await waitFor(cluster, { subject: name, seconds: 120, everyMs: 500 }, () =>
    cluster.withApi(async (api) => {
      const node = await api.get<KubeNode>(nodePath(name));
      if (!node) return void (await Promise.all([api.delete(nodePasswordPath(name)), api.delete(leasePath(name))]));
      existed = true;
      if (!node.metadata.deletionTimestamp) await api.delete(nodePath(name));
      return "the Node is being deleted";
    }),
  );
  const advice = `See its finalizers with \`kubectl get node ${name} -o yaml\`.`;
  if (fault !== undefined) throw new Failure(`its Node could not be deleted: ${fault}`, { advice });
  if (existed) cluster.log.info(name, "deleted the Node and its password");
}

/**
 * If `node` leads etcd, moves the leadership to the first healthy one of `candidates`, or to any healthy member. Stopping
 * a leader stalls all writes for an election of 5 s or more, in which other servers lose their own leases and exit.
 * Recent releases hand over as they stop, but drop writes for several times as long as this move does.
 * Returns whether it moved, after which the members' health must be looked at again.
 */
export async function handOver(
  log: Log,
  members: readonly MemberHealth[],
  node: string,
  candidates: readonly string[] = [],
): Promise<boolean> {
  const leader = members.find((member) => member.node === node && member.isLeader);
  const fit = members.filter((member) => member.node !== node && member.fault === undefined);
  if (!leader || fit.length === 0) return false;
  const next = candidates.flatMap((name) => fit.filter((member) => member.node === name))[0] ?? fit[0]!;
  await leader.client.moveLeader(next.id);
  log.info(node, `etcd: moved the leadership to ${next.node}`);
  return true;
}
