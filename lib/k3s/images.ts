import { resolvePath } from "../local/project";
import { during } from "../local/wait";
import type { Installer } from "../spec/cluster";
import { IMAGE_ARCHIVE } from "../spec/description";
import type { Host } from "../ssh/host";
import { flush, type Script, sh } from "../ssh/quote";
import { type Installed, STAGING_DIR } from "./paths";
import { type Release, stageAsset } from "./stage";
import { localChecksum, transfer } from "./transfer";

// Image archives, which k3s imports from a folder at each start. Our archives have a version or a checksum in their name.

/** Tells our archives from other people's. */
const PREFIX = "cdktf-k3s-";
const IMPORT_SECONDS = 900;

const imageDir = (dataDir: string): string => `${dataDir}/agent/images`;
const endingOf = (file: string): string => IMAGE_ARCHIVE.exec(file)![0];

async function ourArchives(host: Host, dir: string): Promise<string[]> {
  const names = (await host.run(sh`ls ${dir} 2>/dev/null || :`)).split("\n");
  return names.filter((name) => name.startsWith(PREFIX));
}

/** Succeeds if k3s has an archive of ours. */
export function hasImagesScript(dataDir: string): Script {
  return sh`set -- ${imageDir(dataDir)}/${PREFIX}*; [ -e "$1" ]`;
}

export function wantsImages({ airGap, imageFiles }: Installer): boolean {
  return Boolean(airGap) || Boolean(imageFiles?.length);
}

/** Stages the wanted archives that the host lacks, and returns the names of all the wanted ones. */
export async function stageImages(host: Host, release: Release, dataDir: string): Promise<string[]> {
  const { installer, projectDir, version, architecture } = release;
  if (!wantsImages(installer)) return [];
  const present = [...(await ourArchives(host, imageDir(dataDir))), ...(await ourArchives(host, STAGING_DIR))];
  const wanted: string[] = [];
  if (installer.airGap) {
    const stem = `${PREFIX}${version.replace("+", "-")}`;
    const assets = [".tar.zst", ".tar.gz", ".tar"].map((ending) => `k3s-airgap-images-${architecture.name}${ending}`);
    const found = present.find((name) => name.startsWith(`${stem}.`));
    const path =
      found ?? (await stageAsset(host, release, assets, (asset) => `${STAGING_DIR}/${stem}${endingOf(asset)}`));
    wanted.push(path.replace(/.*\//, ""));
  }
  for (const file of installer.imageFiles ?? []) {
    const source = { file: resolvePath(projectDir, file), prop: "installer.imageFiles" };
    const checksum = await localChecksum(host, source);
    const name = `${PREFIX}${checksum.slice(0, 16)}${endingOf(file)}`;
    wanted.push(name);
    if (present.includes(name)) continue;
    await transfer(host, installer, source, checksum, `${STAGING_DIR}/${name}`, "images");
    host.log.info(host.name, `uploaded ${file} and verified its checksum`);
  }
  return wanted;
}

/** Moves staged archives to where k3s finds them, each atomically, and returns those that it moved. */
export async function placeImages(host: Host, names: readonly string[], dataDir: string): Promise<string[]> {
  if (names.length === 0) return [];
  const moved = await host.run(
    sh`mkdir -p ${imageDir(dataDir)}; cd ${imageDir(dataDir)}
      for name in ${names}; do
        [ -f ${STAGING_DIR}/"$name" ] || continue
        mv ${STAGING_DIR}/"$name" ../cdktf-k3s.part; ${flush("../cdktf-k3s.part")}
        mv ../cdktf-k3s.part "$name"; echo "$name"
      done`,
    IMPORT_SECONDS,
  );
  return moved.split("\n").filter(Boolean);
}

/** On a running node, adds and imports the missing archives, and deletes ours that are no longer wanted. */
export async function syncImages(host: Host, release: Release, dirs: Omit<Installed, "role">): Promise<void> {
  const { binDir, dataDir } = dirs;
  const dir = imageDir(dataDir);
  const wanted = await stageImages(host, release, dataDir);
  const added = await placeImages(host, wanted, dataDir);
  // Only releases from 2025 on notice an archive that appears while they run.
  for (const name of added) {
    // A k3s that was built without its bundle has no `ctr` of its own.
    const command = sh`load() {
        case ${name} in *gz) gzip -dc ;; *) cat ;; esac < ${dir}/${name} | "$@" -a /run/k3s/containerd/containerd.sock -n k8s.io images import -
      }
      load ${binDir}/k3s ctr || load ctr`;
    const { code } = await during(host, host.name, "the import of images", host.attempt(command, IMPORT_SECONDS));
    if (code !== 0) {
      host.log.warn(host.name, `${name} could not be imported now; k3s imports it at its next start at the latest`);
    }
  }
  const stale = (await ourArchives(host, dir)).filter((name) => !wanted.includes(name));
  if (stale.length > 0) await host.run(sh`cd ${dir}; rm -f ${stale}`);
}
