import { copyFileSync, cpSync, existsSync, mkdirSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { prepareBase } from "./base";
import { aptInstall } from "./cache";
import { findCgroups, removeCgroups } from "./cgroups";
import { unmountDisk } from "./disks";
import { prepareImage } from "./image";
import { hostNames } from "./inventory";
import { withLock } from "./lock";
import { startMirror } from "./mirror";
import { findNamespaces, makeNetwork, removeNetwork } from "./network";
import { prepareReleases } from "./releases";
import { capture, run, settle } from "./run";
import { KEY_FILE, SEED_DIR, STATE_DIR, writeSettings } from "./state";
import { prepareTools } from "./tools";

const MACHINE_PACKAGES = ["debootstrap", "debian-archive-keyring", "iproute2", "nftables", "openssh-client", "curl"];
const OVERLAYFS_MAGIC = 0x794c7630;

export function requireMachine(): void {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw new Error(
      `The lab needs Linux on x64, and this is ${process.platform} on ${process.arch}. Use a virtual machine.`,
    );
  }
  if (process.getuid?.() !== 0) {
    throw new Error('The lab makes namespaces and mounts, so it needs root. Run it under `sudo env "PATH=$PATH"`.');
  }
}

function refuseSecondLab(): void {
  if (existsSync(STATE_DIR) || findNamespaces().length > 0) {
    throw new Error("A lab is already up, or was left by a crash. Remove it with `npm run -s lab -- down`.");
  }
}

/** Fills the cache, then makes the network and the mirror, with no hosts yet. */
export async function openLab(): Promise<void> {
  refuseSecondLab();
  await aptInstall(MACHINE_PACKAGES);
  const [baseDir, releases] = await settle([prepareBase(), prepareReleases(), prepareTools()]);
  const image = await prepareImage(baseDir);

  await withLock("lab", async () => {
    refuseSecondLab();
    try {
      await makeStateDir();
      await makeSeed(image);
      await makeNetwork();
      await startMirror(releases);
      writeSettings({ baseDir, partsDir: releases.partsDir, versions: releases.versions });
    } catch (error) {
      await removeEverything();
      throw error;
    }
  });
}

/** Removes all but the cache. Goes by what is on the machine, so it works after a crash too. */
export function closeLab(): Promise<void> {
  return withLock("lab", removeEverything);
}

async function makeStateDir(): Promise<void> {
  mkdirSync(STATE_DIR);
  // In a container this may be an overlay, which cannot hold the hosts' own overlays.
  if (statfsSync(STATE_DIR).type === OVERLAYFS_MAGIC) {
    await run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", STATE_DIR]);
  }
}

/** Gathers the files that a host gets at its first boot. */
async function makeSeed(image: string): Promise<void> {
  mkdirSync(SEED_DIR);
  await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", KEY_FILE]);
  copyFileSync(`${KEY_FILE}.pub`, join(SEED_DIR, "authorized_keys"));
  copyFileSync(image, join(SEED_DIR, "busybox.tar"));
  cpSync(join(__dirname, "host"), SEED_DIR, { recursive: true });
}

async function removeEverything(): Promise<void> {
  await removeCgroups("*");
  await removeNetwork();
  for (const name of hostNames()) await unmountDisk(name);
  await capture(["umount", "--lazy", STATE_DIR]);
  await run(["rm", "-rf", "--one-file-system", STATE_DIR]);

  const left = [...(await findCgroups("*")), ...findNamespaces(), ...[STATE_DIR].filter((dir) => existsSync(dir))];
  if (left.length > 0) throw new Error(`The lab is not fully removed. Still there: ${left.join(", ")}.`);
}
