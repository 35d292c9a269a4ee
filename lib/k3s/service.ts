import type { Role } from "../spec/cluster";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import { initCommand } from "./init";

export interface ServiceStatus {
  /** As systemd names it: `active`, `activating`, `failed`… */
  readonly state: string;
  /** How often the init system has started it again by itself. */
  readonly restarts: number;
  /** Identifies the running process by boot id, pid and start time. Empty when there is none. */
  readonly process: string;
  /** How long that process has run. */
  readonly ageMs: number;
  /** The host's clock, which also stamps its Lease and its conditions. */
  readonly nowMs: number;
}

const TICK_MS = 10;
const STATUS_SECONDS = 15;

/** Sets `$state` to what the init system says, and `$process` to the id of the service's process, or to nothing. */
export function findProcess(role: Role): Script {
  // It runs ten times a second beside a k3s that is starting, so it uses shell builtins where it can.
  return sh`state=$(${initCommand(role, "state")})
    pid=\${state#*MainPID=}; pid=\${pid%%[!0-9]*}; process=
    if { read -r stat < "/proc/\${pid:-0}/stat"; } 2>/dev/null; then
      read -r boot < /proc/sys/kernel/random/boot_id
      # shellcheck disable=SC2086 # Splits the line into its fields.
      set -- \${stat##*') '}; shift 19; process=$boot/$pid/$1
    fi`;
}

const PRINT_STATUS = sh`read -r uptime _ < /proc/uptime
  printf '%s\n' "$state" "Process=$process" "Uptime=$uptime"
  date +Now=%s.%N`;

export function statusScript(role: Role): Script {
  return sh`${findProcess(role)}
    ${PRINT_STATUS}`;
}

export function parseStatus(output: string): ServiceStatus {
  const field = (name: string): string => new RegExp(`^${name}=(.*)$`, "m").exec(output)?.[1] ?? "";
  const process = field("Process");
  return {
    state: field("ActiveState") || "unknown",
    restarts: Number(field("NRestarts")),
    process,
    ageMs: process === "" ? 0 : Number(field("Uptime")) * 1000 - Number(process.split("/")[2]) * TICK_MS,
    // BusyBox's date prints no fraction. Round up, or the old process's Lease could look newer than this start.
    nowMs: parseFloat(field("Now")) * 1000 + (/\.\d/.test(field("Now")) ? 0 : 999),
  };
}

export async function serviceStatus(host: Host, role: Role): Promise<ServiceStatus> {
  return parseStatus(await host.run(statusScript(role), STATUS_SECONDS));
}

export interface Start {
  /** A process that does not count. */
  readonly replaces?: string;
  /** The `restarts` of the last status. */
  readonly restarts: number;
  readonly seconds: number;
}

/**
 * The status once the service is active, or the init system has started it again by itself, or the time is up. The host
 * does the waiting, so the answer is half a round trip late, however far away the host is.
 */
export async function awaitStart(
  host: Host,
  role: Role,
  { replaces, restarts, seconds }: Start,
): Promise<ServiceStatus> {
  // Each look takes CPU from a k3s that is starting. A server's kubelet reports well after the service is active.
  const pause = role === "server" ? "0.3" : "0.1";
  const script = sh`IFS=. read -r begun _ < /proc/uptime
    while :; do
      ${findProcess(role)}
      case $state in *ActiveState=active*) [ "$process" = ${replaces || "none"} ] || break ;; esac
      count=\${state#*NRestarts=}; count=\${count%%[!0-9]*}
      IFS=. read -r now _ < /proc/uptime
      if [ "\${count:-0}" != ${restarts} ] || [ $((now - begun)) -gt ${seconds} ]; then break; fi
      sleep ${pause} 2>/dev/null || sleep 1
    done
    ${PRINT_STATUS}`;
  return parseStatus(await host.run(script, seconds + STATUS_SECONDS));
}

/** Returns at once, after running `first`. A plain restart would block for as long as a server has no quorum. */
export async function restartService(host: Host, role: Role, first: readonly Script[] = []): Promise<void> {
  await host.run(sh`${first}
    ${initCommand(role, "restart")}`);
}

export async function stopService(host: Host, role: Role): Promise<void> {
  await host.run(initCommand(role, "stop"), 150);
}

/** Leaves the process running, but keeps the init system and a reboot from starting another. */
export async function forbidStart(host: Host, binDir: string): Promise<void> {
  await host.run(sh`[ ! -f ${binDir}/k3s ] || chmod a-x ${binDir}/k3s`);
}

export async function allowStart(host: Host, binDir: string): Promise<void> {
  await host.run(sh`chmod 755 ${binDir}/k3s`);
}
