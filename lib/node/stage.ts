import type { Context } from "../cluster/context";
import { dataDirOf, type NodePlan } from "../facts/plan";
import { stageImages } from "../k3s/images";
import { architectureOf } from "../k3s/releases";
import { type Release, stageBinary, stageScript } from "../k3s/stage";

/** Paths in the staging folder, and the names of the image archives. There is no binary when the right one is in place. */
export interface Staged {
  readonly script: string;
  readonly binary?: string;
  readonly images?: readonly string[];
}

/** The release that a plan installs. The service's proxies serve the host's downloads too. */
export function releaseOf({ cluster, description }: Context, { facts, wanted }: NodePlan): Release {
  const proxies = Object.entries(wanted.env).filter(([name]) => /^(https?|all|no)_proxy$/i.test(name));
  return {
    installer: { ...description.installer, env: { ...Object.fromEntries(proxies), ...description.installer?.env } },
    projectDir: cluster.projectDir,
    version: wanted.version,
    architecture: architectureOf(facts.machine)!,
  };
}

/** Puts the downloads that a plan needs on its host. What is there already is not fetched again. */
export async function stage(context: Context, plan: NodePlan): Promise<Staged> {
  const { node, facts } = plan;
  const [host, release] = [context.cluster.host(node), releaseOf(context, plan)];
  return {
    script: await stageScript(host, release.installer, release.projectDir, facts.staged),
    binary: facts.binaryVersion === release.version ? undefined : await stageBinary(host, release, facts.staged),
    images: plan.request ? [] : await stageImages(host, release, dataDirOf(plan)),
  };
}
