import type { Strings } from "../spec/cluster";
import { checksumOf } from "../spec/files";
import type { Host } from "../ssh/host";
import { type Script, sh, writeFile } from "../ssh/quote";

/** Tells our files from k3s's own and from other people's. */
const PREFIX = "cdktf-k3s-";

const folderIn = (dataDir: string): string => `${dataDir}/server/manifests`;

/** Succeeds if the server has a manifest of ours. */
export function hasManifestsScript(dataDir: string): Script {
  return sh`set -- ${folderIn(dataDir)}/${PREFIX}*.yaml; [ -e "$1" ]`;
}

/** The manifests whose files on a server differ or are missing, and the names of ours there that are no longer listed. */
export async function compareManifests(
  host: Host,
  dataDir: string,
  manifests: Strings,
): Promise<{ changed: [name: string, text: string][]; dropped: string[] }> {
  const listing = await host.run(
    sh`cd ${folderIn(dataDir)} 2>/dev/null || exit 0; sha256sum ${PREFIX}*.yaml 2>/dev/null || :`,
  );
  const lines = [...listing.matchAll(new RegExp(`^(\\w+) +${PREFIX}(.+)\\.yaml$`, "gm"))];
  const present = new Map(lines.map(([, sum, name]) => [name!, sum!]));
  return {
    changed: Object.entries(manifests).filter(([name, text]) => present.get(name) !== checksumOf(text)),
    dropped: [...present.keys()].filter((name) => !Object.hasOwn(manifests, name)),
  };
}

/**
 * Writes the manifests to a server's auto-deploy folder, and removes ours that are no longer listed. k3s applies them
 * without a restart. Returns whether any changed.
 */
export async function syncManifests(host: Host, dataDir: string, manifests: Strings): Promise<boolean> {
  const pathOf = (name: string): string => `${folderIn(dataDir)}/${PREFIX}${name}.yaml`;
  const { changed, dropped } = await compareManifests(host, dataDir, manifests);
  for (const [name, text] of changed) {
    await host.run(writeFile(pathOf(name), text));
    host.log.info(host.name, `wrote the manifest ${name}`);
  }
  for (const name of dropped) {
    await host.run(sh`rm ${pathOf(name)}`);
    host.log.info(host.name, `removed the manifest ${name}; its objects stay in the cluster until you delete them`);
  }
  return changed.length + dropped.length > 0;
}
