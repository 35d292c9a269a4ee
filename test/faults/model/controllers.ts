import type { Work } from "../shell/shell";
import type { EtcdCluster } from "./etcd";
import { MEMBER_NAME, type NodeState, readiness } from "./objects";
import type { World } from "./world";

const POD_MS = 3_000;

/** k3s's finalizer takes the Node's member out of etcd first, and hangs while it cannot. */
function finalize(world: World, etcd: EtcdCluster, node: NodeState): void {
  const { members, objects } = etcd.stored;
  const member = members.find(({ name }) => name === node.patched.metadata.annotations?.[MEMBER_NAME]);
  if (member) {
    if (etcd.refusalToRemove(etcd.leader!, member)) return;
    world.witness.disruption("the deletion of its Node", node.name, "removal", etcd);
    etcd.remove(member);
  }
  objects.nodes.delete(node.name);
  objects.passwords.delete(node.name);
}

/** A pod finishes stopping only under a live kubelet. */
function movePods({ clock: { now }, random }: World, { stored: { objects } }: EtcdCluster): void {
  for (const replica of objects.replicas) {
    const node = objects.nodes.get(replica.node ?? "");
    const stopsAt = (replica.evictedAt ?? Infinity) + POD_MS;
    if (node && !(now > stopsAt && node.renewedAt! > now - 11_000)) continue;
    const fit = [...objects.nodes.values()].filter(
      (other) => !other.patched.spec.unschedulable && readiness(other, now) === "True",
    );
    replica.node = random.pick(fit)?.name;
    replica.evictedAt = undefined;
    replica.readyAt = replica.node ? now + POD_MS : Infinity;
  }
}

/** What Kubernetes and k3s do by themselves while etcd has a quorum. */
export function* controllers(world: World, etcd: EtcdCluster): Work {
  for (;;) {
    yield 2_000;
    if (!etcd.hasQuorum) continue;
    for (const node of etcd.stored.objects.nodes.values()) if (node.isDeleted) finalize(world, etcd, node);
    movePods(world, etcd);
  }
}
