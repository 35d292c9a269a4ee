import type { Lease } from "../../../lib/k3s/objects";
import { NotModelled } from "../shell/syntax";
import { type ApiRequest, type ApiResponse, NOT_FOUND, ok } from "./http";
import { mergePatch, type NodeState, type Objects, renderNode } from "./objects";
import { getDeployment, listBudgets, listEvents, listPods, podName, refusalToEvict } from "./workload-api";
import type { PodState } from "./workloads";

/** Is told right before a pod is evicted or, with no pod, before a Node is deleted. */
type OnHarm = (node: string, pod?: PodState) => void;

/** The model's servers share one text of metrics, and a restart does not clear it. */
export type WithMetrics = Objects & { metrics?: string };

const PATH =
  /\/(readyz|nodes|leases|secrets|pods|events|deployments|poddisruptionbudgets|(?<=kube-system\/)configmaps)(?:\/([^/]+))?/;

function onNode(node: NodeState, { method, body }: ApiRequest, now: number): ApiResponse {
  if (method === "GET") return ok(renderNode(node, now));
  if (method === "DELETE") node.isDeleted = true;
  else {
    const { resourceVersion } = (body as { metadata?: { resourceVersion?: string } }).metadata ?? {};
    if (resourceVersion && Number(resourceVersion) !== node.revision) {
      return { status: 409, body: "the object has been modified" };
    }
    node.patched = mergePatch(node.patched, body);
  }
  node.revision++;
  return ok();
}

function leaseOf({ name, renewedAt }: NodeState): object | undefined {
  if (renewedAt === undefined) return undefined;
  return { metadata: { name }, spec: { renewTime: new Date(renewedAt).toISOString() } satisfies Lease["spec"] };
}

function evict(objects: Objects, name: string, now: number, onHarm: OnHarm): ApiResponse {
  const pod = objects.pods.find((one) => podName(one) === name);
  if (!pod) return NOT_FOUND;
  const refusal = refusalToEvict(objects, pod);
  if (refusal) return refusal;
  onHarm(pod.node!, pod);
  pod.deletedAt ??= now;
  return ok();
}

function onConfigMaps({ configMaps }: Objects, { method, body, query }: ApiRequest, name?: string): ApiResponse {
  if (name !== undefined) {
    const stored = configMaps.get(name);
    if (!stored) return NOT_FOUND;
    if (method === "DELETE") configMaps.delete(name);
    if (method === "PATCH") configMaps.set(name, mergePatch(stored, body));
    return ok(stored);
  }
  const label = query?.labelSelector;
  if (method === "GET") {
    return ok([...configMaps.values()].filter(({ metadata }) => !label || metadata.labels?.[label]));
  }
  const made = body as { metadata: { name: string } };
  if (configMaps.has(made.metadata.name)) return { status: 409, body: "already exists" };
  configMaps.set(made.metadata.name, made);
  return ok();
}

/** Answers for a server whose etcd member serves. */
export function answer(objects: Objects, request: ApiRequest, now: number, onHarm: OnHarm): ApiResponse {
  const { method, path, query = {} } = request;
  const [, kind, name] = PATH.exec(path) ?? [];
  if (path === "/api/v1/namespaces/kube-node-lease") return ok({ metadata: { uid: "leases" } });
  if (path === "/metrics") return ok((objects as WithMetrics).metrics ?? "");
  if (kind === "configmaps") return onConfigMaps(objects, request, name);
  const node = objects.nodes.get(name ?? "");
  switch (`${method} ${kind}${name ? "/name" : ""}`) {
    case "GET readyz":
      return ok();
    case "GET nodes": {
      const { labelSelector: label } = query;
      const nodes = [...objects.nodes.values()].filter(({ patched }) => !label || patched.metadata.labels?.[label]);
      return ok(nodes.map((one) => renderNode(one, now)));
    }
    case "GET nodes/name":
    case "PATCH nodes/name":
    case "DELETE nodes/name":
      if (node && method === "DELETE") onHarm(node.name);
      return node ? onNode(node, request, now) : NOT_FOUND;
    case "GET leases":
      return ok([...objects.nodes.values()].flatMap((one) => leaseOf(one) ?? []));
    case "GET leases/name":
      return node && leaseOf(node) ? ok(leaseOf(node)) : NOT_FOUND;
    // The model's kubelet needs no Lease made for it.
    case "POST leases":
    case "DELETE leases/name":
      return ok();
    case "DELETE secrets/name":
      return objects.passwords.delete(name!.replace(".node-password.k3s", "")) ? ok() : NOT_FOUND;
    case "GET pods":
      return listPods(objects, request);
    case "POST pods/name":
      return evict(objects, name!, now, onHarm);
    case "GET events":
      return listEvents(objects, request);
    case "GET deployments/name":
      return getDeployment(objects, name!);
    case "GET poddisruptionbudgets":
      return listBudgets();
    default:
      throw new NotModelled(`${method} ${path}`);
  }
}
