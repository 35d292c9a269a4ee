import { setTimeout as sleep } from "node:timers/promises";
import { type Api, isReady, type Json, versionOf } from "../e2e/support/api";
import { run } from "../e2e/support/hosts";
import type { LabHost } from "../lab";

// The product's proof of a node, written apart from the product.

const NODES = "/api/v1/nodes";
const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const POLL_MS = 100;
const LIMIT_MS = 300_000;

const isRenewed = (lease: Json, since: number): boolean => Date.parse(lease.spec.renewTime) >= since;

function isPosted(node: Json, version: string, since: number): boolean {
  const heartbeat = node.status.conditions?.find(({ type }: Json) => type === "Ready")?.lastHeartbeatTime;
  return isReady(node) && versionOf(node) === version && Date.parse(heartbeat) >= since;
}

/** Polls until a node whose service is active has given the rest of the proof. */
export async function pollForProof(api: Api, { name, host }: LabHost, version: string, since: number): Promise<void> {
  const isServer = api.servers.includes(host);
  const get = (path: string): Promise<Json> => (isServer ? api.via(host, "GET", path) : api.call("GET", path));
  const look = async (): Promise<boolean> => {
    const [node, lease] = await Promise.all([get(`${NODES}/${name}`), get(`${LEASES}/${name}`)]);
    if (!isPosted(node, version, since) || !isRenewed(lease, since)) return false;
    if (isServer) await Promise.all([get("/readyz"), run(name, "curl -fsS http://127.0.0.1:2381/health")]);
    return true;
  };
  while (!(await look().catch(() => false))) {
    if (Date.now() - since > LIMIT_MS) throw new Error(`${name} gave no proof of ${version}`);
    await sleep(POLL_MS);
  }
}

/** Watches Nodes and Leases through every server. The result stops that, and tells when a node's proof was first there. */
export function watchProofs(api: Api): () => (name: string, version: string, since: number) => number {
  const seen: { at: number; object: Json }[] = [];
  const stops = [NODES, LEASES].flatMap((path) =>
    api.servers.map((host) => api.watch(host, path, (object) => seen.push({ at: Date.now(), object }))),
  );
  return () => {
    for (const stop of stops) stop();
    return (name, version, since) => {
      const own = seen.filter(({ object }) => object.metadata.name === name);
      const posted = own.find(({ object }) => object.kind === "Node" && isPosted(object, version, since));
      const renewed = own.find(({ object }) => object.kind === "Lease" && isRenewed(object, since));
      if (!posted || !renewed) throw new Error(`the proof of ${name} was not seen`);
      return Math.max(posted.at, renewed.at);
    };
  };
}
