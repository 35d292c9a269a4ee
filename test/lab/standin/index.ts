import { copyFileSync, linkSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { CACHE_DIR, cached, condaEnv } from "../cache";
import { etcdPrograms } from "./etcd-package";
import { PARTS_DIR } from "./launcher/paths";

export interface StandIn {
  /** Holds `<version>/k3s` for each release. */
  releasesDir: string;
  installScript: string;
  /** What those executables run. Hosts must see it at /opt/k3s-lab. */
  partsDir: string;
}

const KUBERNETES_VERSIONS = ["1.32.2", "1.32.3", "1.33.4", "1.34.3"];
const PACKAGES = ["kubernetes-server", "kubernetes-node", "kubernetes-client"];
const PROGRAMS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"];

const releaseOf = (kubernetesVersion: string): string => `v${kubernetesVersion}+k3s1`;

/** Gathers the parts on first use, and bundles the launcher afresh each time. */
export async function prepareStandIn(): Promise<StandIn> {
  const partsDir = await cached(`stand-in-parts-${KUBERNETES_VERSIONS.join("-")}`, gatherParts);
  const { outputFiles } = await build({
    entryPoints: [join(__dirname, "launcher/main.ts")],
    bundle: true,
    platform: "node",
    target: "node20",
    write: false,
  });
  replaceFile(join(partsDir, "launcher.js"), outputFiles.map((file) => file.text).join(""));

  const releasesDir = join(CACHE_DIR, "stand-in-releases");
  for (const release of KUBERNETES_VERSIONS.map(releaseOf)) {
    mkdirSync(join(releasesDir, release), { recursive: true });
    replaceFile(join(releasesDir, release, "k3s"), executable(release));
  }
  return { releasesDir, installScript: join(__dirname, "install.sh"), partsDir };
}

async function gatherParts(dir: string): Promise<void> {
  copyFileSync(process.execPath, join(dir, "node"));
  const addKubernetes = async (version: string): Promise<void> => {
    const specs = PACKAGES.map((name) => `${name}=${version}`);
    const prefix = await condaEnv(`kubernetes-${version}`, specs);
    const target = join(dir, releaseOf(version));
    mkdirSync(target);
    for (const program of PROGRAMS) linkInto(target, join(prefix, "bin", program));
  };
  const addEtcd = async (): Promise<void> => {
    for (const program of await etcdPrograms()) linkInto(dir, program);
  };
  await Promise.all([addEtcd(), ...KUBERNETES_VERSIONS.map(addKubernetes)]);
}

/** A hard link, since hosts cannot follow a symbolic one out of the folder. */
function linkInto(dir: string, file: string): void {
  linkSync(file, join(dir, basename(file)));
}

/** Running hosts may be reading the file, so it is swapped whole. */
function replaceFile(file: string, text: string): void {
  const draft = `${file}.${process.pid}`;
  writeFileSync(draft, text, { mode: 0o755 });
  renameSync(draft, file);
}

function executable(release: string): string {
  return `#!/bin/sh
# A stand-in for k3s ${release}. It runs only on a lab host.
case \${0##*/} in kubectl | ctr) set -- "\${0##*/}" "$@" ;; esac
exec ${PARTS_DIR}/node ${PARTS_DIR}/launcher.js ${release} "$@"
`;
}
