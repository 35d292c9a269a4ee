import type { ClusterClient } from "../cluster/client";
import { waitFor } from "../local/wait";

/** The controller manager puts this taint on a Node that is cordoned. */
const CORDON_TAINT = "node.kubernetes.io/unschedulable";
/** Its lease lasts 15 s, and its successor then has to read the whole cluster. */
const SECONDS = 60;

/**
 * Waits until the controller manager has reacted to a node's cordon. After the server that ran it has restarted, none
 * runs for 15 s or more. A pod that is evicted then stays in its Services after it has exited, and is not replaced.
 */
export async function awaitControllers(cluster: ClusterClient, cordoned: string): Promise<void> {
  const wait = { subject: cordoned, seconds: SECONDS, signal: cluster.environment.signal };
  const missing = await waitFor(cluster, wait, async () => {
    const node = await cluster.getNode(cordoned);
    const isPending = node?.spec.unschedulable && !node.spec.taints?.some(({ key }) => key === CORDON_TAINT);
    return isPending ? "the controller manager has not seen the cordon" : undefined;
  });
  // Its node controller can be turned off, and the node that is drained may be what keeps it from running.
  if (missing !== undefined) {
    cluster.log.warn(cordoned, `after ${SECONDS} s, ${missing}; evicting its pods all the same`);
  }
}
