import { isDeepStrictEqual } from "node:util";
import { loopback } from "../k3s/addresses";
import { type Authority, authorityOf } from "../k3s/authority";
import { listFilesAllowingV1 } from "../k3s/cgroup-v1";
import { keysFile } from "../k3s/encryption";
import { type FileState, LIST_FILES, parseFileList } from "../k3s/files";
import { hasImagesScript } from "../k3s/images";
import { DETECT_INIT } from "../k3s/init";
import { hasManifestsScript } from "../k3s/manifests";
import { type Init, serviceName, STATE_DIR, unitFile } from "../k3s/paths";
import { KUBELET_PORT, listensOn } from "../k3s/ports";
import { parseStatus, type ServiceStatus, statusScript } from "../k3s/service";
import { LIST_STAGED } from "../k3s/stage";
import { IS_ROTATING_TOKEN } from "../k3s/token-files";
import { Failure } from "../local/errors";
import type { Role } from "../spec/cluster";
import { type Config, effectiveValue, isOn } from "../spec/config";
import type { DatastoreKind } from "../spec/roles";
import { VERSION_PATTERN } from "../spec/version";
import { SECRET_KEYS } from "../spec/what-is-secret";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import { gather } from "../ssh/sections";
import { type EncryptionJob, parseEncryptionJob, printEncryptionJob } from "./encryption-job";
import { type HostRecord, INSTALLED_FILE, parseRecord, RECORD_FILE } from "./record";
import { type HostSettings, printSettings, readSettings, type Sources, USUAL_SOURCES } from "./settings";

/** What a host says about itself. */
export interface Facts extends HostSettings {
  readonly role: Role;
  /** As `uname -m` prints it. */
  readonly machine: string;
  readonly hostname: string;
  readonly init?: Init;
  readonly hasMemoryCgroup: boolean;
  /** Present on a host with cgroup v1: those of the kubelet's config files that allow it. */
  readonly cgroupV1?: { readonly allowedBy: readonly string[] };
  readonly interfaces: readonly string[];
  /** Empty where the host has no `ip` to ask. */
  readonly addresses: readonly string[];
  /** Free MiB, by folder. */
  readonly freeSpace: ReadonlyMap<string, number>;

  /** The paths of the downloads that are ready. */
  readonly staged: readonly string[];
  readonly binDir: string;
  readonly dataDir: string;
  readonly binaryVersion?: string;
  /** Changes when the binary's file does. */
  readonly binaryStamp?: string;
  /** The files of the `files` prop, by path. */
  readonly files: ReadonlyMap<string, FileState>;
  /** Whether k3s has image archives of ours, and manifests of ours. */
  readonly hasImages?: boolean;
  readonly hasManifests?: boolean;
  /** k3s is installed here as the other of server and agent. */
  readonly hasOtherRole: boolean;

  /** Some kubelet runs here, in our service or outside it. */
  readonly hasKubeletPort: boolean;
  readonly service: ServiceStatus;
  /** A boot would not start the service. */
  readonly isDisabled?: boolean;
  readonly record?: HostRecord;
  readonly isRecordDamaged: boolean;
  /** The process that ran when the recorded change's files were complete. Absent until they are. */
  readonly installedUnder?: string;

  /** Absent on an empty server, and on one with only a control plane. */
  readonly datastore?: DatastoreKind;
  /** etcd has removed this server, which then needs to join again. */
  readonly hasTombstone: boolean;
  /** A token rotation has begun, and has yet to restart all servers. */
  readonly isRotatingToken?: boolean;
  readonly memberName?: string;
  /** Names the cluster. */
  readonly authority?: Authority;
  /** The loopback address on which a server's etcd member listens. */
  readonly loopback: string;
  /** Whether the server holds keys for Secrets, in use or not. */
  readonly hasKeysFile?: boolean;
  /** Present on a server while a `secrets-encrypt` command has not finished. */
  readonly encryptionJob?: EncryptionJob;
}

/** Where k3s is, or else where the official script would put it. */
const BIN_DIR = sh`if [ -e /usr/local/bin/k3s ]; then bin=/usr/local/bin
  elif [ -e /opt/bin/k3s ] || { [ ! -w /usr/local/bin ] && [ -d /opt/bin ]; }; then bin=/opt/bin
  else bin=/usr/local/bin; fi`;

/** How many folders `freeSpaceScript` asks about. */
const FOLDERS = 4;

function freeSpaceScript(dataDir: string): Script {
  return sh`${BIN_DIR}
    set --
    for dir in ${[STATE_DIR, dataDir, "/etc/rancher"]} "$bin"; do
      echo "$dir"
      while [ ! -d "$dir/" ]; do case $dir in */*) dir=\${dir%/*} ;; *) dir= ;; esac; done
      set -- "$@" "$dir/"
    done
    df -Pk "$@" || :`;
}

/** Reads the folders, then the heading of `df`, and then its line for each. */
function parseFreeSpace(lines: readonly string[]): Map<string, number> {
  const freeMiB = (line = ""): number => Math.floor(Number(/ (\d+) +\S+ +\//.exec(line)?.[1]) / 1024);
  return new Map(lines.slice(0, FOLDERS).map((dir, i) => [dir, freeMiB(lines[FOLDERS + 1 + i])]));
}

/** Prints the binary's stamp, and its version. To run k3s costs more than all other facts, so a known one is not asked. */
function versionScript({ binaryStamp = "", binaryVersion = "" }: Partial<Facts> = {}): Script {
  return sh`${BIN_DIR}; stamp=$(stat -L -c '%i %s %a %y' "$bin/k3s"); echo "$stamp"
    if [ "$stamp" = ${binaryStamp} ]; then echo version ${binaryVersion}; else "$bin/k3s" --version; fi`;
}

/** The usual links answer without a call to the init system. */
function isEnabledScript(role: Role): Script {
  const name = serviceName(role);
  return sh`[ -e /etc/systemd/system/multi-user.target.wants/${name}.service ] || [ -e /etc/runlevels/default/${name} ] ||
    [ -e /etc/runlevels/boot/${name} ] || systemctl show -p UnitFileState ${name} | grep -q '=enabled$'`;
}

/** A record that cannot be read is damaged, not absent. */
const PRINT_RECORD = sh`[ -e ${RECORD_FILE} ]; cat ${RECORD_FILE} || :`;

function recordIn(text: string | undefined): Pick<Facts, "record" | "isRecordDamaged"> {
  const record = parseRecord(text);
  return { record, isRecordDamaged: text !== undefined && record === undefined };
}

async function look(host: Host, role: Role, expected: Config, sources: Sources, last?: Facts): Promise<Facts> {
  const dataDir = effectiveValue(expected, "data-dir");
  const db = `${dataDir}/server/db`;
  const other = role === "server" ? "agent" : "server";
  const seen = await gather(host, {
    machine: sh`uname -m`,
    hostname: sh`uname -n`,
    init: DETECT_INIT,
    memory: sh`grep -qsw memory /sys/fs/cgroup/cgroup.controllers || grep -q '^memory.*1$' /proc/cgroups`,
    cgroupV1: sh`if grep -qs '' /sys/fs/cgroup/cgroup.controllers; then exit 1; fi; ${listFilesAllowingV1(expected)}`,
    interfaces: sh`sed -n 's/^ *\([^ :]*\):.*/\1/p' /proc/net/dev`,
    addresses: sh`ip -o addr`,
    freeSpace: freeSpaceScript(dataDir),
    staged: LIST_STAGED,
    binDir: sh`${BIN_DIR}; printf %s "$bin"`,
    version: versionScript(last),
    settings: printSettings(role, sources),
    files: LIST_FILES,
    images: hasImagesScript(dataDir),
    manifests: hasManifestsScript(dataDir),
    otherRole: sh`[ -f ${unitFile(other, "systemd")} ] || [ -f ${unitFile(other, "openrc")} ]`,
    service: statusScript(role),
    enabled: isEnabledScript(role),
    kubeletPort: listensOn(KUBELET_PORT),
    record: PRINT_RECORD,
    installed: sh`cat ${INSTALLED_FILE}`,
    etcd: sh`[ -d ${db}/etcd/member/wal ]`,
    sqlite: sh`[ -f ${db}/state.db ]`,
    tombstone: sh`[ -f ${db}/etcd/tombstone ]`,
    rotatingToken: IS_ROTATING_TOKEN,
    memberName: sh`cat ${db}/etcd/name`,
    authority: sh`cat ${dataDir}/${role === "server" ? "server/tls" : "agent"}/server-ca.crt`,
    keysFile: sh`[ -s ${keysFile(dataDir)} ]`,
    encryptionJob: printEncryptionJob(dataDir),
    isIPv6: sh`grep -q 'server: https://.::1' ${dataDir}/server/cred/admin.kubeconfig`,
  });

  if (seen.settings === undefined) throw new Failure("the files that k3s starts from cannot all be read");
  const init = seen.init as Init | undefined;
  const hostSettings = readSettings(seen.settings, role, init);
  const { settings } = hostSettings;
  // k3s takes etcd's data before an endpoint, and an endpoint before SQLite's. It has its certificates once it has reached the endpoint.
  const notEtcd = settings["datastore-endpoint"]
    ? seen.authority
      ? "external"
      : undefined
    : "sqlite" in seen
      ? "sqlite"
      : undefined;
  const version = /version (\S+)/.exec(seen.version ?? "")?.[1] ?? "";
  const lines = (text = ""): string[] => text.split("\n").filter(Boolean);
  return {
    role,
    machine: seen.machine?.trim() ?? "",
    hostname: seen.hostname?.trim().toLowerCase() ?? "",
    init,
    hasMemoryCgroup: "memory" in seen,
    cgroupV1: seen.cgroupV1 === undefined ? undefined : { allowedBy: lines(seen.cgroupV1) },
    interfaces: lines(seen.interfaces),
    addresses: [...(seen.addresses ?? "").matchAll(/ inet6? ([^\s/]+)/g)].map((match) => match[1]!),
    freeSpace: parseFreeSpace(lines(seen.freeSpace)),
    staged: lines(seen.staged),
    binDir: seen.binDir!,
    dataDir,
    binaryVersion: VERSION_PATTERN.test(version) ? version : undefined,
    binaryStamp: seen.version?.split("\n")[0],
    ...hostSettings,
    files: parseFileList(seen.files),
    hasImages: "images" in seen,
    hasManifests: "manifests" in seen,
    hasOtherRole: "otherRole" in seen,
    hasKubeletPort: "kubeletPort" in seen,
    service: parseStatus(seen.service ?? ""),
    isDisabled: !("enabled" in seen),
    ...recordIn(seen.record),
    installedUnder: seen.installed?.trim(),
    datastore: "etcd" in seen ? "etcd" : notEtcd,
    hasTombstone: "tombstone" in seen,
    isRotatingToken: "rotatingToken" in seen,
    memberName: seen.memberName?.trim(),
    authority: seen.authority ? authorityOf(seen.authority) : undefined,
    // With no `node-ip`, k3s takes the family from the host's routes, and only its own files tell which it took.
    loopback: "isIPv6" in seen ? "::1" : loopback(settings),
    hasKeysFile: "keysFile" in seen,
    encryptionJob: parseEncryptionJob(seen.encryptionJob),
  };
}

/** Where the host's own files say that k3s keeps its data. Gives nothing if k3s is not set up there. */
function configuredDataDir({ unitFlags, record, configFile, settings }: Facts): string | undefined {
  if (unitFlags === undefined && record === undefined) return undefined;
  // Without its config.yaml, a node's data must not be looked for in the default place, and missed.
  return effectiveValue({ ...(configFile ? {} : record?.proved?.config), ...settings }, "data-dir");
}

/** A unit names an environment file, which names a config file, which names the data folder. */
const MOST_LOOKS = 4;

/** Gathers the facts in one round trip, or in more if the service's files lead elsewhere than expected. */
export async function observe(host: Host, role: Role, expected: Config, last?: Facts): Promise<Facts> {
  let [config, sources] = [expected, last?.sources ?? USUAL_SOURCES];
  for (let looks = 1; ; looks++) {
    const facts = await look(host, role, config, sources, last);
    for (const key of ["token", ...SECRET_KEYS]) host.log.secrets.add(String(facts.settings[key] ?? ""));
    host.log.secrets.add(String(facts.joinFile?.token ?? ""));
    const dataDir = configuredDataDir(facts) ?? facts.dataDir;
    if (looks === MOST_LOOKS || (dataDir === facts.dataDir && isDeepStrictEqual(facts.sources, sources))) return facts;
    [config, sources, last] = [{ ...expected, "data-dir": dataDir }, facts.sources, facts];
  }
}

/** The same facts with the files that k3s starts from as they are now, at a fraction of the cost of all facts. */
export async function observeStartFiles(host: Host, expected: Config, last: Facts): Promise<Facts> {
  const { role, init, sources } = last;
  const { settings, files } = await gather(host, { settings: printSettings(role, sources), files: LIST_FILES });
  const now = settings === undefined ? undefined : readSettings(settings, role, init);
  if (!now || !isDeepStrictEqual(now.sources, sources)) return observe(host, role, expected, last);
  return { ...last, ...now, files: parseFileList(files) };
}

/** The same facts with the record as it is now. */
export async function observeRecord(host: Host, last: Facts): Promise<Facts> {
  return { ...last, ...recordIn((await gather(host, { record: PRINT_RECORD })).record) };
}

/** Whether the host holds a place in a cluster, as against being empty or having been removed. */
export function hasJoined(facts: Facts): boolean {
  if (facts.role === "agent") return facts.authority !== undefined && (facts.unitFlags ?? facts.record) !== undefined;
  if (isOn(facts.settings["disable-etcd"])) return facts.authority !== undefined;
  return facts.datastore !== undefined && !facts.hasTombstone;
}

/** Whether a join has begun on the host and was not proved. */
export function isStillJoining({ record }: Facts): boolean {
  return record?.change !== undefined && record.proved === undefined && record.change.previousVersion === undefined;
}

/** Whether k3s was installed here by hand or by another tool. */
export function isForeign(facts: Facts): boolean {
  return hasJoined(facts) && facts.record?.proved === undefined && facts.record?.change === undefined;
}
