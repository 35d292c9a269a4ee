import type { Context } from "../cluster/context";
import { dataDirOf, type NodePlan, usesFiles } from "../facts/plan";
import { syncFiles } from "../k3s/files";
import { syncImages, wantsImages } from "../k3s/images";
import { syncManifests } from "../k3s/manifests";
import type { KubeNode } from "../k3s/objects";
import { allFinished } from "../local/errors";
import { runsApi } from "../spec/roles";
import { syncMetadata } from "./metadata";
import { releaseOf } from "./stage";

/** Updates all that a running k3s takes up with no restart. `seen` is the Node from a moment ago. */
export async function syncWithoutRestart(context: Context, plan: NodePlan, seen?: KubeNode): Promise<void> {
  const { node, facts } = plan;
  const host = context.cluster.host(node);
  const dataDir = dataDirOf(plan);
  const release = releaseOf(context, plan);
  const usesManifests = facts.hasManifests === true || Object.keys(node.manifests).length > 0;
  const onHost = async (): Promise<{ files: boolean; manifests: boolean }> => ({
    files: usesFiles(plan) && (await syncFiles(host, node.files)),
    manifests:
      node.role === "server" &&
      runsApi(node.config) &&
      usesManifests &&
      (await syncManifests(host, dataDir, node.manifests)),
  });
  const [metadata, written] = await allFinished([
    syncMetadata(context.cluster, node, seen),
    onHost(),
    (facts.hasImages || wantsImages(release.installer)) && syncImages(host, release, { binDir: facts.binDir, dataDir }),
  ]);
  const parts = Object.entries({ metadata, ...written }).flatMap(([part, hasChanged]) => (hasChanged ? [part] : []));
  // For a node that joins, history says only that it joined.
  if (parts.length === 0 || plan.action.kind === "join") return;
  context.log.emit({ type: "update", node: node.name, role: node.role, parts });
}
