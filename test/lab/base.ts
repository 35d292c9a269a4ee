import { cached } from "./cache";
import { run } from "./run";

const PACKAGES = [
  ...["systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "curl", "ca-certificates", "procps"],
  ...["iproute2", "iptables", "nftables", "conntrack"],
  ...["containerd", "runc", "containernetworking-plugins", "libsqlite3-0", "libseccomp2", "busybox-static"],
];

/** Returns the Debian root file system that all hosts share. */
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
