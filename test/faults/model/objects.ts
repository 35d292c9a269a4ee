import type { KubeNode, Pod } from "../../../lib/k3s/objects";

export interface NodeState {
  readonly name: string;
  readonly address: string;
  revision: number;
  /** What patches have made of it. */
  patched: { metadata: Pick<KubeNode["metadata"], "labels" | "annotations">; spec: KubeNode["spec"] };
  isDeleted: boolean;
  version: string;
  isReady: boolean;
  postedAt: number;
  renewedAt?: number;
}

/** One replica of a Deployment whose disruption budget allows one to be unavailable. */
export interface Replica {
  readonly name: string;
  node?: string;
  readyAt: number;
  evictedAt?: number;
}

/** What Kubernetes keeps in etcd. */
export interface Objects {
  readonly nodes: Map<string, NodeState>;
  readonly passwords: Map<string, string>;
  readonly replicas: Replica[];
}

export const MEMBER_NAME = "etcd.k3s.cattle.io/node-name";

/** A Node stays Ready for this long after its kubelet has stopped. */
const GRACE_MS = 40_000;

export function emptyObjects(): Objects {
  return { nodes: new Map(), passwords: new Map(), replicas: ["a", "b", "c"].map((name) => ({ name, readyAt: 0 })) };
}

export function readiness(node: NodeState, now: number): "True" | "False" | "Unknown" {
  if (now - Math.max(node.postedAt, node.renewedAt ?? 0) > GRACE_MS) return "Unknown";
  return node.isReady ? "True" : "False";
}

/** Kubernetes stamps conditions in whole seconds. */
const stamp = (ms: number): string => new Date(ms - (ms % 1000)).toISOString();

export function renderNode(node: NodeState, now: number): KubeNode {
  const { name, patched, address } = node;
  const status = readiness(node, now);
  return {
    metadata: {
      ...patched.metadata,
      name,
      uid: name,
      resourceVersion: String(node.revision),
      deletionTimestamp: node.isDeleted ? stamp(now) : undefined,
    },
    spec: patched.spec,
    status: {
      conditions: [{ type: "Ready", status, message: `Ready is ${status}`, lastHeartbeatTime: stamp(node.postedAt) }],
      addresses: [{ type: "InternalIP", address }],
      nodeInfo: { kubeletVersion: node.version },
    },
  };
}

export function renderPod({ name, evictedAt }: Replica): Pod {
  return {
    metadata: {
      name,
      namespace: "default",
      uid: name,
      resourceVersion: "1",
      deletionTimestamp: evictedAt === undefined ? undefined : stamp(evictedAt),
      ownerReferences: [{ kind: "ReplicaSet", controller: true }],
    },
    spec: {},
    status: { phase: "Running" },
  };
}

export function mergePatch<T>(target: T, patch: unknown): T {
  if (typeof patch !== "object" || patch === null || Array.isArray(patch)) return patch as T;
  const merged: Record<string, unknown> = { ...(target as object) };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = mergePatch(merged[key], value);
  }
  return merged as T;
}
