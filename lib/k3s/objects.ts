import type { Strings } from "../spec/cluster";
import type { Taint } from "../spec/taint";

// The parts of Kubernetes's objects that this library reads.

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Strings;
  readonly annotations?: Strings;
  readonly ownerReferences?: readonly { readonly kind: string; readonly controller?: boolean }[];
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly message?: string;
  readonly lastHeartbeatTime?: string;
}

export interface KubeNode {
  readonly metadata: Metadata;
  readonly spec: { readonly unschedulable?: boolean; readonly taints?: readonly Taint[] };
  readonly status: {
    readonly conditions?: readonly Condition[];
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
    readonly nodeInfo?: { readonly kubeletVersion: string };
  };
}

export interface Lease {
  readonly metadata?: Metadata;
  readonly spec: { readonly renewTime?: string };
}

export interface Pod {
  readonly metadata: Metadata;
  readonly spec: {
    readonly nodeSelector?: Strings;
    readonly tolerations?: readonly (Partial<Taint> & { readonly operator?: string })[];
    readonly volumes?: readonly { readonly emptyDir?: object }[];
  };
  readonly status: { readonly phase?: string };
}

export const NODES = "/api/v1/nodes";

export function nodePath(name: string): string {
  return `${NODES}/${name}`;
}

export const LEASE_NAMESPACE = "kube-node-lease";
export const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${LEASE_NAMESPACE}/leases`;

export function leasePath(name: string): string {
  return `${LEASES}/${name}`;
}

export function nodePasswordPath(name: string): string {
  return `/api/v1/namespaces/kube-system/secrets/${name}.node-password.k3s`;
}

export function readyCondition(node: KubeNode): Condition | undefined {
  return node.status.conditions?.find(({ type }) => type === "Ready");
}

/** The name of the etcd member that k3s noted on a server's Node. */
export function memberNameOf(node: KubeNode | undefined): string | undefined {
  return node?.metadata.annotations?.["etcd.k3s.cattle.io/node-name"];
}
