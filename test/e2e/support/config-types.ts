// Only compiled: in this repository, and against the installed package.
import type { IResolvable } from "cdktf";
import type { K3sConfig } from "cdktf-k3s";

/** `K3sConfig` as version 0.1.0 has it. */
type Released = Readonly<
  Record<string, string | number | boolean | IResolvable | readonly (string | number)[] | undefined>
>;

export const fromRelease = (config: Released): K3sConfig => config;
export const fromGeneric = <T extends Record<string, string>>(config: T): K3sConfig => config;
export const byAnyKey = (config: K3sConfig, key: string): K3sConfig => ({ ...config, [key]: config[key] });

export const written = (token: IResolvable, text: string): K3sConfig => ({
  debug: "true",
  disable: ["traefik", text],
  "flannel-backend": "wireguard",
  "https-listen-port": "7443",
  "tls-san": token,
  "write-kubeconfig-mode": 644,
  "etcd-s3-secret-key": { env: "S3_KEY" },
  "a-key-of-next-year": [1, "a"],
});

// @ts-expect-error -- k3s reads no maps
export const nested: K3sConfig = { "kubelet-arg": { "max-pods": 5 } };
