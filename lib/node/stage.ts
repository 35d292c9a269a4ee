import type { Context } from "../cluster/context";
import { dataDirOf, type NodePlan } from "../facts/plan";
import { exclusively } from "../k3s/exclusive";
import { stageImages } from "../k3s/images";
import { keepBinaryAhead } from "../k3s/install";
import { STATE_DIR } from "../k3s/paths";
import { architectureOf } from "../k3s/releases";
import { type Release, stageBinary, stageScript } from "../k3s/stage";
import { unpackAhead } from "../k3s/unpacked";
import { during } from "../local/wait";
import type { Host } from "../ssh/host";
import { sh } from "../ssh/quote";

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

/** Work is done ahead only with this much free, so that it cannot be why the node's step finds too little. */
const SPARE_MIB = 2000;
const UNPACK_SECONDS = 600;

/** Does on the host what would otherwise delay the node's restart. If it fails, the restart does it. */
async function workAhead(host: Host, plan: NodePlan, binary: string): Promise<void> {
  const { freeSpace, binDir, binaryStamp, binaryVersion } = plan.facts;
  if (!(freeSpace.get(STATE_DIR)! >= SPARE_MIB)) return;
  const script = sh`${binaryVersion && binaryStamp ? keepBinaryAhead(binDir, binaryStamp) : []}
    ${unpackAhead(binary, dataDirOf(plan))}`;
  await during(host, host.name, "k3s to unpack itself", host.attempt(exclusively(script), UNPACK_SECONDS));
}

/** Puts the downloads that a plan needs on its host. What is there already is not fetched again. */
export async function stage(context: Context, plan: NodePlan): Promise<Staged> {
  const { node, facts } = plan;
  const [host, release] = [context.cluster.host(node), releaseOf(context, plan)];
  const script = await stageScript(host, release.installer, release.projectDir, facts.staged);
  const binary = facts.binaryVersion === release.version ? undefined : await stageBinary(host, release, facts.staged);
  const images = plan.request ? [] : await stageImages(host, release, dataDirOf(plan));
  if (binary !== undefined && !facts.staged.includes(binary)) await workAhead(host, plan, binary);
  return { script, binary, images };
}
