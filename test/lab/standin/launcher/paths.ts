export const PARTS_DIR = "/opt/k3s-lab";
export const CONFIG_FILE = "/etc/rancher/k3s/config.yaml";
export const ADMIN_KUBECONFIG = "/etc/rancher/k3s/k3s.yaml";
export const NODE_PASSWORD_FILE = "/etc/rancher/node/password";
export const DEFAULT_DATA_DIR = "/var/lib/rancher/k3s";
/** On a host with this file, an agent runs no kubelet and no containerd. */
export const LIGHT_MARKER = "/etc/k3s-lab-light";
