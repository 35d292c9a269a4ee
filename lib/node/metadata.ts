import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { ClusterClient } from "../cluster/client";
import type { KubeNode } from "../k3s/objects";
import { parseAs } from "../local/json";
import type { NodeSpec, Strings } from "../spec/cluster";
import { type Config, itemsOf } from "../spec/config";
import { parseTaint, type Taint, taintId } from "../spec/taint";
import { patchNode } from "./cordon";

/** Lists the keys that we set, so that those taken out of the props go and those that others set stay. */
const MANAGED = "cdktf-k3s/managed";
const managedSchema = z.object({
  labels: z.array(z.string()),
  annotations: z.array(z.string()),
  taints: z.array(z.string()),
});
type Managed = z.output<typeof managedSchema>;
const NOTHING_MANAGED: Managed = { labels: [], annotations: [], taints: [] };

/** Taints that a controller takes off once it has set the node up. Putting one back would keep pods off the node for ever. */
const START_UP_TAINT = /(uninitialized|unregistered|not-ready)$/;

/** A later taint replaces an earlier one with the same key and effect. */
function wantedTaints(taints: readonly string[]): Map<string, Taint> {
  return new Map(taints.map((text) => parseTaint(text)!).map((taint) => [taintId(taint), taint]));
}

/** k3s applies these only when the Node registers. From then on they are updated through the API. */
export function registrationTaints(node: NodeSpec): Config {
  // k3s does not start with a taint that it is given twice.
  const inConfig = itemsOf(node.config["node-taint"])
    .flatMap((text) => parseTaint(text) ?? [])
    .map(taintId);
  const taints = [...wantedTaints(node.taints).values()]
    .filter((taint) => !inConfig.includes(taintId(taint)))
    .map(({ key, value = "", effect }) => `${key}=${value}:${effect}`);
  return taints.length > 0 ? { "node-taint+": taints } : {};
}

function mapPatch(present: Strings = {}, wanted: Strings, ours: readonly string[]): Record<string, string | null> {
  const dropped = ours.filter((key) => Object.hasOwn(present, key) && !Object.hasOwn(wanted, key));
  return {
    ...Object.fromEntries(dropped.map((key) => [key, null])),
    ...Object.fromEntries(Object.entries(wanted).filter(([key, value]) => present[key] !== value)),
  };
}

export type Metadata = Pick<NodeSpec, "labels" | "annotations" | "taints">;

function managedOn(node: KubeNode): Managed {
  return parseAs(managedSchema, node.metadata.annotations?.[MANAGED] ?? "") ?? NOTHING_MANAGED;
}

/**
 * What a deploy set on the Node and someone has removed or changed since, if anything. `deployed` is the part of `wanted`
 * that a deploy is known to have set. Without it, another value may be an edit of the props, so only removals count.
 */
export function lostMetadata(
  node: KubeNode,
  wanted: Metadata,
  deployed?: Metadata,
): { metadata: Metadata; names: string[] } | undefined {
  const managed = managedOn(node);
  const names: string[] = [];
  const isLost = (
    kind: keyof Managed,
    key: string,
    value: string,
    now: string | undefined,
    wasSet: boolean,
  ): boolean => {
    const lost = deployed ? wasSet && now !== value : now === undefined && managed[kind].includes(key);
    if (lost) names.push(`the ${kind.slice(0, -1)} ${key} was ${now === undefined ? "removed" : "changed"}`);
    return lost;
  };
  const lostFrom = (kind: "labels" | "annotations"): Strings =>
    Object.fromEntries(
      Object.entries(wanted[kind]).filter(([key, value]) =>
        isLost(kind, key, value, node.metadata[kind]?.[key], deployed?.[kind][key] === value),
      ),
    );
  const [labels, annotations] = [lostFrom("labels"), lostFrom("annotations")];
  const deployedTaints = wantedTaints(deployed?.taints ?? []);
  const taints = [...wantedTaints(wanted.taints)].flatMap(([id, taint]) => {
    const { key, value = "", effect } = taint;
    const present = node.spec.taints?.find((other) => taintId(other) === id);
    if (!present && START_UP_TAINT.test(key)) return [];
    const wasSet = isDeepStrictEqual(deployedTaints.get(id), taint);
    return isLost("taints", id, value, present && (present.value ?? ""), wasSet) ? [`${key}=${value}:${effect}`] : [];
  });
  return names.length > 0 ? { metadata: { labels, annotations, taints }, names } : undefined;
}

/** Puts these back on the Node, and leaves all else as it is, since the props may hold edits that are not deployed. */
export async function restoreMetadata(cluster: ClusterClient, name: string, lost: Metadata): Promise<void> {
  const taints = wantedTaints(lost.taints);
  await patchNode(cluster, name, "put back its labels, annotations and taints", ({ spec }) => ({
    metadata: { labels: lost.labels, annotations: lost.annotations },
    spec: { taints: [...(spec.taints ?? []).filter((taint) => !taints.has(taintId(taint))), ...taints.values()] },
  }));
  cluster.log.info(name, "labels, annotations and taints put back");
}

/** The merge patch that updates a Node's labels, annotations and taints, if any is needed. */
export function metadataPatch(node: KubeNode, wanted: Metadata): { metadata: object; spec: object } | undefined {
  const before = managedOn(node);
  const taints = wantedTaints(wanted.taints);
  const after: Managed = {
    labels: Object.keys(wanted.labels).sort(),
    annotations: Object.keys(wanted.annotations).sort(),
    taints: [...taints.keys()].sort(),
  };
  const note: Strings = isDeepStrictEqual(before, after) ? {} : { [MANAGED]: JSON.stringify(after) };

  const present = node.spec.taints ?? [];
  const kept = present.flatMap((taint) => {
    const ours = taints.get(taintId(taint));
    if (!ours) return before.taints.includes(taintId(taint)) ? [] : [taint];
    return [(ours.value ?? "") === (taint.value ?? "") ? taint : ours];
  });
  const added = [...taints].flatMap(([id, taint]) =>
    present.some((other) => taintId(other) === id) || START_UP_TAINT.test(taint.key) ? [] : [taint],
  );

  const labels = mapPatch(node.metadata.labels, wanted.labels, before.labels);
  const annotations = { ...mapPatch(node.metadata.annotations, wanted.annotations, before.annotations), ...note };
  const spec = isDeepStrictEqual([...kept, ...added], present) ? {} : { taints: [...kept, ...added] };
  return [labels, annotations, spec].some((part) => Object.keys(part).length > 0)
    ? { metadata: { labels, annotations }, spec }
    : undefined;
}

/** Returns whether anything changed. A Node that was just `seen` to be as wanted is not read. */
export async function syncMetadata(cluster: ClusterClient, node: NodeSpec, seen?: KubeNode): Promise<boolean> {
  if (seen && !metadataPatch(seen, node)) return false;
  const changed = await patchNode(cluster, node.name, "set its labels, annotations and taints", (object) =>
    metadataPatch(object, node),
  );
  if (changed) cluster.log.info(node.name, "labels, annotations and taints brought in step");
  return changed;
}
