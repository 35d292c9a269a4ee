import { Failure, indent } from "../local/errors";
import { during } from "../local/wait";
import type { Installer, Role, Runtime, Strings } from "../spec/cluster";
import type { Config } from "../spec/config";
import { checksumOf } from "../spec/files";
import type { Host } from "../ssh/host";
import { exportAll, flush, type Script, sh, writeFile } from "../ssh/quote";
import { renderConfig, renderEnv } from "./config-files";
import { exclusively } from "./exclusive";
import { KEEP_FILES, RESTORE_FILES } from "./files";
import { initCommand } from "./init";
import {
  CONFIG_FILE,
  envFile,
  type Init,
  JOIN_FILE,
  PREVIOUS_DIR,
  serviceName,
  STAGING_DIR,
  STATE_DIR,
  unitFile,
} from "./paths";
import { makeSnapshotDir } from "./snapshots";

/** Where on a host k3s's files go. */
export interface Place {
  readonly role: Role;
  readonly init: Init;
  readonly binDir: string;
}

export interface Installation extends Place {
  readonly runtime: Runtime;
  /** The keys that found or join the cluster. */
  readonly join: Config;
  readonly installer: Installer;
  /** Staged paths. There is no binary when the right one is in place. */
  readonly script: string;
  readonly binary?: string;
}

/** Long enough for the script to install an SELinux policy. */
const INSTALL_SECONDS = 900;
const INSTALL_LOG = `${STATE_DIR}/install.log`;
const WANTS_REBOOT = 90;
/** A checksum of what the install script was last given, and of what it left. */
const LAST_RUN = `${STATE_DIR}/install.sum`;
const HAS_SELINUX = sh`{ [ -d /usr/share/selinux ] && command -v rpm >/dev/null; }`;

/**
 * With no download to make, the script writes the same files for every version. On the way it deletes the service and
 * reloads systemd three times. So under systemd it runs again only if it, its variables or anything that it left has
 * changed, or if it has a SELinux policy to look after.
 */
function unlessDone({ role, init, binDir, script }: Installation, env: Strings, run: Script): Script {
  if (init !== "systemd") return run;
  const name = serviceName(role);
  return sh`traces() {
      set +e; printf '%s\n' ${JSON.stringify(env)}
      cat ${[script, unitFile(role, init), `${binDir}/k3s-killall.sh`, `${binDir}/${name}-uninstall.sh`]}
      for tool in kubectl crictl ctr; do command -v "$tool"; done
      systemctl show -p UnitFileState -p NeedDaemonReload ${name}
    }
    if ${HAS_SELINUX} || [ "$(traces 2>/dev/null | sha256sum)" != "$(cat ${LAST_RUN} 2>/dev/null)" ]; then
      ${run}
      (umask 077; traces 2>/dev/null | sha256sum > ${LAST_RUN})
    fi`;
}

/** Replaces a file in one step. A hard link costs no time or space, where the file system allows one. */
function replaceBinary(from: string, to: string): Script {
  const next = `${to}.new`;
  return sh`rm -f ${next}
    ln ${from} ${next} 2>/dev/null || cp -p ${from} ${next}
    chmod 755 ${next}
    if [ ${next} -ef ${to} ]; then rm ${next}; else mv -f ${next} ${to}; fi
    restorecon ${to} 2>/dev/null || :`;
}

/**
 * Writes all that k3s will start from, and starts nothing: the script alone would miss a changed config, and can block
 * for ever. Returns what `afterwards` printed, which runs in the same round trip.
 */
export async function install(host: Host, installation: Installation, afterwards: Script = sh`:`): Promise<string> {
  const { role, init, binDir, runtime, join, installer, script, binary } = installation;
  const env = {
    // "binary" still downloads the SELinux policy.
    INSTALL_K3S_SKIP_DOWNLOAD: installer.airGap ? "true" : "binary",
    ...installer.env,
    INSTALL_K3S_SKIP_START: "true",
    INSTALL_K3S_BIN_DIR: binDir,
  };
  // The script's output goes to a file, so that a lost connection cannot end it between removing and writing the unit.
  // A script that fails may have been damaged since it was staged, so the next deploy fetches it again.
  const run = sh`${HAS_SELINUX} || export INSTALL_K3S_SKIP_DOWNLOAD=true
    sh ${script} ${role} > ${INSTALL_LOG} 2>&1 || { tail -n 15 ${INSTALL_LOG} >&2; rm -f ${script}; exit 1; }
    [ -s ${unitFile(role, init)} ] || { echo "the install script wrote no service" >&2; exit 1; }
    if grep -q "Please reboot" ${INSTALL_LOG}; then code=${WANTS_REBOOT}; fi`;
  // It passes on only some variables, and not verbatim, so the environment file is ours.
  const steps = sh`code=0
    ${binary === undefined ? [] : replaceBinary(binary, `${binDir}/k3s`)}
    ${writeFile(CONFIG_FILE, renderConfig(runtime.config))}
    ${writeFile(JOIN_FILE, renderConfig(join))}
    ${makeSnapshotDir(runtime.config)}
    ${exportAll({ ...env, INSTALL_K3S_VERSION: runtime.version })}
    ${unlessDone(installation, env, run)}
    ${writeFile(envFile(role, init), renderEnv(runtime.env))}
    ${flush(sh`${binDir}/k3s ${binDir}/k3s-*.sh ${[CONFIG_FILE, JOIN_FILE, unitFile(role, init), envFile(role, init)]}`)}
    [ "$code" = 0 ] || exit "$code"
    ${afterwards}`;
  const installing = host.attempt(exclusively(steps), INSTALL_SECONDS);
  const { code, stdout, stderr } = await during(host, host.name, "the install script", installing);
  if (code === WANTS_REBOOT) {
    throw new Failure(
      "k3s's SELinux policy is installed, but this system takes it up only at boot. Reboot the host, and deploy again.",
    );
  }
  if (code !== 0) throw new Failure(`the installation failed:\n${indent(stderr)}`);
  return stdout;
}

function keptFiles({ role, init }: Place): [name: string, path: string][] {
  return [
    ["config.yaml", CONFIG_FILE],
    ["join.yaml", JOIN_FILE],
    ["unit", unitFile(role, init)],
    ["env", envFile(role, init)],
  ];
}

/** The name has the binary's stamp, so that the copy is not used once the binary has changed. */
function keptAhead(binaryStamp: string): string {
  return `${STAGING_DIR}/k3s-kept-${checksumOf(binaryStamp).slice(0, 16)}`;
}

/** Does the part of `keepPrevious` that is slow where the binary is on another file system. */
export function keepBinaryAhead(binDir: string, binaryStamp: string): Script {
  const next = `${keptAhead(binaryStamp)}.next`;
  return sh`rm -f ${next}
    ln ${binDir}/k3s ${next} 2>/dev/null || cp -p ${binDir}/k3s ${next}
    ${flush(next)}; mv -f ${next} ${keptAhead(binaryStamp)}`;
}

/** Keeps the binary and the files that k3s starts from, to go back to. */
export function keepPrevious(place: Place, binaryStamp: string = ""): Script {
  const { binDir } = place;
  return sh`rm -rf ${PREVIOUS_DIR}
    mkdir -p ${PREVIOUS_DIR}; chmod 700 ${PREVIOUS_DIR}; cd ${PREVIOUS_DIR}
    ln ${keptAhead(binaryStamp)} k3s 2>/dev/null || ln ${binDir}/k3s k3s 2>/dev/null || cp -p ${binDir}/k3s k3s
    ${keptFiles(place).map(([name, path]) => sh`[ ! -f ${path} ] || cp -p ${path} ${name}`)}
    ${KEEP_FILES}
    ${flush(sh`* files/*/*`)}`;
}

export async function restorePrevious(host: Host, place: Place): Promise<void> {
  const binary = `${place.binDir}/k3s`;
  const steps = sh`cd ${PREVIOUS_DIR}
    ${replaceBinary(`${PREVIOUS_DIR}/k3s`, binary)}
    ${keptFiles(place).map(([name, path]) => sh`if [ -f ${name} ]; then cp -p ${name} ${path}; else rm -f ${path}; fi`)}
    ${RESTORE_FILES}
    ${flush([binary, ...keptFiles(place).map(([, path]) => path)])}
    ${initCommand(place.role, "enable")}`;
  await host.run(exclusively(steps), INSTALL_SECONDS);
}
