import { NEVER } from "../checks/presence";
import type { ClusterClient } from "../cluster/client";
import { ApiError } from "../k3s/kubernetes";
import { type Lease, LEASE_NAMESPACE, leasePath, LEASES, type Metadata } from "../k3s/objects";
import { allFinished } from "../local/errors";

// A new kubelet usually tries to create its Lease before its Node exists, and then waits 10 s to try again. It renews an
// existing Lease that has an owner at once. Without these steps a join only takes longer, so they may fail.

const RETRY_MS = 200;

/** Makes the Lease of a node that is about to join, with its namespace as the owner. Returns whether it is there. */
export function createLease(cluster: ClusterClient, name: string): Promise<boolean> {
  const creating = cluster.withApi(async (api) => {
    const { uid } = (await api.get<{ metadata: Metadata }>(`/api/v1/namespaces/${LEASE_NAMESPACE}`))!.metadata;
    await api.post(LEASES, {
      metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Namespace", name: LEASE_NAMESPACE, uid }] },
      spec: { holderIdentity: name, leaseDurationSeconds: 40, renewTime: NEVER },
    });
  });
  return creating.then(
    () => true,
    (error: unknown) => error instanceof ApiError && error.status === 409,
  );
}

/** The first API server answers a second or two before its own kubelet starts. This keeps trying until `work` ends. */
export async function withFirstLease(cluster: ClusterClient, name: string, work: Promise<void>): Promise<void> {
  let isOver = false;
  const trying = async (): Promise<void> => {
    while (!isOver && !(await createLease(cluster, name))) await cluster.clock.sleep(RETRY_MS);
  };
  await allFinished([work.finally(() => (isOver = true)), trying()]);
  // The first tries saw a server that had written only some of its files.
  cluster.forget();
}

/** Takes that owner off. At its next renewal the kubelet puts its Node there, so that the two are deleted together. */
export async function releaseLease(cluster: ClusterClient, name: string): Promise<void> {
  const releasing = cluster.withApi(async (api) => {
    const owners = (await api.get<Lease>(leasePath(name)))?.metadata?.ownerReferences;
    if (owners?.[0]?.kind === "Namespace") await api.patch(leasePath(name), { metadata: { ownerReferences: null } });
  });
  await releasing.catch(() => undefined);
}
