import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { hostDir } from "./inventory";
import { capture, run } from "./run";

// A host's disk is a folder on the machine's. One that a test is to fill is a file system of its own, in memory.

const diskOf = (name: string): string => join(hostDir(name), "disk");
const filler = (name: string): string => join(diskOf(name), "filler");

/** Where the machine sees a host's file, once the host has written it. */
export function pathOnDisk(name: string, path: string): string {
  return join(diskOf(name), path.startsWith("/var/lib/") ? path.replace("/var/lib", "var-lib") : `upper${path}`);
}

export async function mountSmallDisk(name: string): Promise<void> {
  mkdirSync(diskOf(name));
  await run(["mount", "-t", "tmpfs", "-o", "size=2g,mode=755", "tmpfs", diskOf(name)]);
}

/** Does nothing for an ordinary disk. */
export async function unmountDisk(name: string): Promise<void> {
  await capture(["umount", "--lazy", diskOf(name)]);
}

/** Leaves no free byte on a small disk, at once, by shrinking it to what is in use. Call the result to undo that. */
export async function fillDisk(name: string): Promise<() => Promise<void>> {
  const shrink = 'mount -o "remount,size=$(($(df -k --output=used "$0" | tail -n 1) + 4096))k" "$0"';
  await run(["sh", "-c", `mountpoint -q "$0" && ${shrink} && ! cat /dev/zero > "$1"`, diskOf(name), filler(name)]);
  return async () => {
    rmSync(filler(name));
    await run(["mount", "-o", "remount,size=2g", diskOf(name)]);
  };
}
