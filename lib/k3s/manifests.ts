import { createHash } from "node:crypto";
import { log } from "../local/log";
import type { Strings } from "../spec/cluster";
import type { Host } from "../ssh/host";
import { sh, writeFile } from "../ssh/quote";

/** Tells our files from k3s's own and from other people's. */
const PREFIX = "cdktf-k3s-";

/** Makes our files in a server's auto-deploy folder exactly these. k3s picks changes up as it runs. */
export async function syncManifests(host: Host, dataDir: string, manifests: Strings): Promise<void> {
  const dir = `${dataDir}/server/manifests`;
  const pathOf = (name: string): string => `${dir}/${PREFIX}${name}.yaml`;
  const listing = await host.run(sh`cd ${dir} 2>/dev/null && sha256sum ${PREFIX}*.yaml 2>/dev/null || :`);
  const present = new Map(
    [...listing.matchAll(new RegExp(`^(\\w+) +${PREFIX}(.+)\\.yaml$`, "gm"))].map(([, sum, name]) => [name!, sum!]),
  );

  for (const [name, text] of Object.entries(manifests)) {
    if (present.get(name) === createHash("sha256").update(text).digest("hex")) continue;
    await host.run(writeFile(pathOf(name), text));
    log(host.name, `wrote the manifest ${name}`);
  }
  for (const name of [...present.keys()].filter((other) => !Object.hasOwn(manifests, other))) {
    await host.run(sh`rm ${pathOf(name)}`);
    log(host.name, `removed the manifest ${name}; its objects stay in the cluster until you delete them`);
  }
}
