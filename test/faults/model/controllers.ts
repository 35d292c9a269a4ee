import type { Work } from "../shell/shell";
import type { EtcdCluster } from "./etcd";
import type { K3s } from "./k3s";
import { MEMBER_NAME, mergePatch, type NodeState } from "./objects";
import { controlPods } from "./pod-controllers";
import type { World } from "./world";

/** How long no controller manager or scheduler acts after the server that ran them has gone. */
const LEASE_MS = 15_000;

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

const CORDON_TAINT = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" } as const;

function followCordon(node: NodeState): void {
  const { unschedulable = false, taints = [] } = node.patched.spec;
  const others = taints.filter(({ key }) => key !== CORDON_TAINT.key);
  if (unschedulable === others.length < taints.length) return;
  node.patched = mergePatch(node.patched, { spec: { taints: unschedulable ? [...others, CORDON_TAINT] : others } });
  node.revision++;
}

/** What Kubernetes and k3s do by themselves while etcd has a quorum. */
export function* controllers(world: World, etcd: EtcdCluster): Work {
  let holder: K3s | undefined;
  let renewedAt = -Infinity;
  for (;;) {
    yield 2_000;
    if (!etcd.hasQuorum) continue;
    for (const node of etcd.stored.objects.nodes.values()) if (node.isDeleted) finalize(world, etcd, node);
    if (world.clock.now - renewedAt > LEASE_MS) {
      const servers = etcd.stored.members.map(({ address }) => world.machine(address).k3s);
      holder = world.random.pick(servers.filter((k3s) => k3s?.servesApi));
    }
    if (!holder?.servesApi) continue;
    renewedAt = world.clock.now;
    for (const node of etcd.stored.objects.nodes.values()) followCordon(node);
    controlPods(world, etcd.stored.objects);
  }
}
