import { createHash } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache";
import { unpackPackages } from "./debian-packages";
import { run } from "./run";

const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "curl", "ca-certificates", "procps"],
  ...["iproute2", "iptables", "nftables", "conntrack"],
  ...["containerd", "runc", "containernetworking-plugins", "libsqlite3-0", "libseccomp2", "busybox-static"],
];

/** Returns the Debian root file system that hosts share. */
export function prepareBase(): Promise<string> {
  return cached("debian", async (dir) => {
    // In a mount namespace of its own, an interrupted debootstrap leaves no mounts in the cache.
    await run([
      "unshare",
      "--mount",
      "debootstrap",
      "--variant=minbase",
      `--include=${PACKAGES.join(",")}`,
      "bookworm",
      dir,
    ]);
  });
}

/** Returns the root file system of OpenRC hosts, which is made from Debian's. */
export function prepareOpenRcBase(debianDir: string): Promise<string> {
  const recipe = join(__dirname, "host", "openrc-root.sh");
  const hash = createHash("sha256").update(readFileSync(recipe)).digest("hex").slice(0, 8);
  return cached(`openrc-${hash}`, async (dir) => {
    const packages = join(dir, "packages");
    // The shell of busybox-static runs applets in place of what is on PATH, which Alpine's does not.
    await unpackPackages(packages, "bookworm", ["busybox", "openrc", "librc1", "libeinfo1"]);
    await run(["sh", recipe, debianDir, packages, dir]);
    rmSync(packages, { recursive: true });
  });
}
