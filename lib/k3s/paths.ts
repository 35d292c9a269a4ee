import type { Role } from "../spec/cluster";

export const CONFIG_FILE = "/etc/rancher/k3s/config.yaml";
export const DROP_IN_DIR = `${CONFIG_FILE}.d`;
/** How the node joined. It is never compared, so that a change of peers restarts nothing. */
export const JOIN_FILE = `${DROP_IN_DIR}/50-cdktf-k3s-join.yaml`;

/** Our own files. The official uninstall script leaves them alone. */
export const STATE_DIR = "/var/lib/cdktf-k3s";
export const STAGING_DIR = `${STATE_DIR}/staged`;
export const PREVIOUS_DIR = `${STATE_DIR}/previous`;

export function serviceName(role: Role): string {
  return role === "server" ? "k3s" : "k3s-agent";
}

export function unitFile(role: Role): string {
  return `/etc/systemd/system/${serviceName(role)}.service`;
}

export function envFile(role: Role): string {
  return `${unitFile(role)}.env`;
}
