import { Failure, indent } from "../local/failure";
import { during } from "../local/wait";
import { apiUrl } from "../spec/address";
import { type Config, effectiveValue } from "../spec/config";
import { minorOf } from "../spec/version";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";

const PREFIX = "cdktf-k3s";
const KEPT = 5;
const SNAPSHOT_SECONDS = 600;

export interface Datastore {
  readonly kind: "etcd" | "sqlite";
  readonly binDir: string;
  /** The settings that the server runs with. */
  readonly config: Config;
}

export function snapshotDir(config: Config): string {
  return String(config["etcd-snapshot-dir"] ?? `${effectiveValue(config, "data-dir")}/server/db/snapshots`);
}

/** Prints the names of our snapshots, newest first. Their names begin with their time. */
function listOurs(dir: string): Script {
  return sh`ls ${dir} 2>/dev/null | grep -E ${`^${PREFIX}-[0-9]{8}T[0-9]{6}Z-`} | grep -v '\.part$' | sort -r`;
}

const tagOf = (version: string): string => version.replace("+", "-");

export async function newestSnapshot(host: Host, config: Config, version: string): Promise<string | undefined> {
  const name = (await host.run(listOurs(snapshotDir(config))))
    .split("\n")
    .find((file) => file.includes(tagOf(version)));
  return name ? `${snapshotDir(config)}/${name}` : undefined;
}

/** Releases differ in what they take from config.yaml, where `server` sends some to another host. So it reads none. */
function saveEtcd({ binDir, config }: Datastore, name: string): Script {
  const bind = String(config["bind-address"] ?? "127.0.0.1").replace(/^(0\.0\.0\.0|::)$/, "127.0.0.1");
  const url = apiUrl(bind, effectiveValue(config, "https-listen-port"));
  return sh`export K3S_CONFIG_FILE=/dev/null K3S_URL=${url}
    set -- --name ${name} --data-dir ${effectiveValue(config, "data-dir")}
    ${config["etcd-snapshot-dir"] === undefined ? [] : sh`set -- "$@" --dir ${snapshotDir(config)}`}
    if ${binDir}/k3s etcd-snapshot save --help 2>&1 | grep -q -e --etcd-server; then set -- "$@" --etcd-server "$K3S_URL"; fi
    ${binDir}/k3s etcd-snapshot save "$@" >&2`;
}

/**
 * Copies a live SQLite database with no tool. The file and then its log make a sound copy, provided that the log was
 * not begun anew in between, which would change its header.
 */
function saveSqlite({ config }: Datastore, name: string): Script {
  const copy = `${snapshotDir(config)}/${name}`;
  return sh`umask 077; cd ${effectiveValue(config, "data-dir")}/server/db
    header() { dd if=state.db-wal bs=32 count=1 2>/dev/null | sha256sum; }
    for _ in 1 2 3 4 5 6 7 8 9 10; do
      rm -rf ${copy}.part; mkdir -p ${copy}.part
      before=$(header)
      cp state.db ../token ${copy}.part
      [ ! -f state.db-wal ] || cp state.db-wal ${copy}.part
      if [ "$before" = "$(header)" ]; then mv ${copy}.part ${copy}; exit; fi
    done
    rm -rf ${copy}.part; echo "the database changed too fast to copy" >&2; exit 1`;
}

/** Saves the datastore, prunes our older snapshots, and returns the new one's path. */
export async function saveSnapshot(host: Host, datastore: Datastore, version: string): Promise<string> {
  const name = `${PREFIX}-${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}-${tagOf(version)}`;
  const save = datastore.kind === "etcd" ? saveEtcd(datastore, name) : saveSqlite(datastore, name);
  const { stderr } = await during(host.name, "the snapshot", host.attempt(save, SNAPSHOT_SECONDS));
  // A failed save can exit 0, so only the file counts.
  const dir = snapshotDir(datastore.config);
  const ours = (await host.run(listOurs(dir))).split("\n").filter(Boolean);
  const saved = ours.find((file) => file.startsWith(name));
  if (!saved) {
    throw new Failure(`no snapshot was written to ${dir}:\n${indent(stderr.trim().split("\n").slice(-5).join("\n"))}`);
  }
  // The last one from another minor version is the only way back to that version.
  const wayBack = ours.find((file) => !file.includes(`Z-v1.${minorOf(version)}.`) && /Z-v1\./.test(file));
  const old = ours
    .filter((file) => file !== saved)
    .slice(KEPT - 1)
    .filter((file) => file !== wayBack);
  if (old.length > 0) await host.run(sh`cd ${dir}; rm -rf ${old}`);
  return `${dir}/${saved}`;
}

/** Copies an etcd snapshot to another host's snapshot folder, and returns its path there. */
export async function copySnapshot(from: Host, path: string, to: Host, config: Config): Promise<string> {
  const copy = `${snapshotDir(config)}/${path.replace(/.*\//, "")}`;
  await to.run(sh`umask 077; mkdir -p ${snapshotDir(config)}; : > ${copy}`);
  await during(to.name, "the snapshot's copy", to.upload(copy, await from.download(path)));
  const sums = await Promise.all([
    from.run(sh`sha256sum < ${path}`, SNAPSHOT_SECONDS),
    to.run(sh`sha256sum < ${copy}`, SNAPSHOT_SECONDS),
  ]);
  if (sums[0] === sums[1]) return copy;
  await to.run(sh`rm ${copy}`);
  throw new Failure(`its copy on ${to.name} came out different`);
}
