import { existsSync, mkdirSync, openSync, readdirSync, statfsSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "./config";
import type { Critical } from "./critical";
import { write } from "./files";
import { log, messageOf } from "./log";
import { retry } from "./loops";
import { exec, startPart } from "./parts";
import { unpackRelease } from "./unpack";

export const CONTAINERD_SOCKET = "/run/k3s/containerd/containerd.sock";

const OVERLAYFS_MAGIC = 0x794c7630;

const cniDir = (config: Config): string => config.path("agent/etc/cni/net.d");

/** Starts containerd and imports the archives in agent/images. */
export async function startContainerd(config: Config, critical: Critical): Promise<void> {
  const root = config.path("agent/containerd");
  for (const dir of [root, cniDir(config)]) mkdirSync(dir, { recursive: true });
  // An overlay cannot be stacked on the host's own, where a custom data-dir may lie.
  const snapshotter = statfsSync(root).type === OVERLAYFS_MAGIC ? "native" : "overlayfs";

  // k3s-killall.sh knows the shims by this folder.
  const binDir = unpackRelease(config.path());

  const file = write(config.path("agent/etc/containerd/config.toml"), settings(config, critical, root, snapshotter));
  const output = openSync(join(root, "containerd.log"), "a");
  const own = Object.entries(process.env).filter(([name]) => name.startsWith("CONTAINERD_"));
  const unprefixed = Object.fromEntries(own.map(([name, value]) => [name.slice("CONTAINERD_".length), value]));
  startPart("containerd", join(binDir, "containerd"), ["--config", file], {
    stdio: ["ignore", output, output],
    env: { ...unprefixed, PATH: `${binDir}:${process.env.PATH}` },
  });

  const ctr = (...args: string[]): Promise<unknown> =>
    exec("/usr/bin/ctr", ["--address", CONTAINERD_SOCKET, "--namespace", "k8s.io", ...args]);
  await retry("Waiting for containerd startup", () => ctr("version"));
  const images = config.path("agent/images");
  for (const name of existsSync(images) ? readdirSync(images) : []) {
    await ctr("images", "import", "--snapshotter", snapshotter, join(images, name)).then(
      () => log.info(`Imported images from ${name}`),
      (error) => log.error(`Error encountered while importing ${name}: ${messageOf(error)}`),
    );
  }
}

/** Gives pods addresses on a local bridge. The node is not Ready until this is done. */
export function writePodNetwork(config: Config, subnet: string): void {
  const bridge = { type: "bridge", bridge: "cni0", isDefaultGateway: true, forceAddress: true };
  const network = { cniVersion: "1.0.0", name: "cbr0", plugins: [{ ...bridge, ipam: { type: "host-local", subnet } }] };
  write(join(cniDir(config), "10-bridge.conflist"), JSON.stringify(network));
}

function settings(config: Config, critical: Critical, root: string, snapshotter: string): string {
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  return `version = 2
root = "${root}"
state = "/run/k3s/containerd"

[grpc]
address = "${CONTAINERD_SOCKET}"

[${cri}]
sandbox_image = "${config.get("pause-image") ?? "rancher/mirrored-pause:3.6"}"
disable_apparmor = true
restrict_oom_score_adj = true

[${cri}.containerd]
snapshotter = "${snapshotter}"

[${cri}.cni]
bin_dir = "/usr/lib/cni"
conf_dir = "${critical["flannel-backend"] === "none" ? "/etc/cni/net.d" : cniDir(config)}"
`;
}
