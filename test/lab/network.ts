import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { endProcesses, parsePids } from "./processes";
import { capture, run } from "./run";
import { LAB, STATE_DIR } from "./state";

const NAMESPACES_DIR = "/run/netns";
const OUTSIDE_FILE = join(STATE_DIR, "outside.net");

/** From the range reserved for benchmarks, and known only to the closed bridge. */
export const addressOf = (slot: number): string => `198.18.0.${slot}`;
export const OPERATOR_ADDRESS = addressOf(1);

const hostNamespace = (host: string): string => `${LAB}.${host}`;
const enter = (file: string, argv: string[]): string[] => ["nsenter", `--net=${file}`, "--", ...argv];

/** The command that runs `argv` on the bridge, where the hosts can be reached. */
export const insideLab = (argv: string[]): string[] => enter(join(NAMESPACES_DIR, LAB), argv);

/** The command that runs `argv` on the network from which the lab was started. */
export const outsideLab = (argv: string[] = []): string[] => enter(OUTSIDE_FILE, argv);

/** The command that runs `argv` where packages can be fetched, whether or not this process is on the bridge. */
export function withUplink(argv: string[]): string[] {
  const bridge = statSync(join(NAMESPACES_DIR, LAB), { throwIfNoEntry: false });
  return bridge?.ino === statSync("/proc/self/ns/net").ino ? outsideLab(argv) : argv;
}

export const inHostNetwork = (host: string, argv: string[]): string[] =>
  enter(join(NAMESPACES_DIR, hostNamespace(host)), argv);

async function ip(namespace: string, commands: string[]): Promise<void> {
  await run(["ip", "-netns", namespace, "-batch", "-"], { input: `${commands.join("\n")}\n` });
}

export async function makeNetwork(): Promise<void> {
  writeFileSync(OUTSIDE_FILE, "");
  await run(["mount", "--bind", `/proc/${process.pid}/ns/net`, OUTSIDE_FILE]);
  await run(["ip", "netns", "add", LAB]);
  await ip(LAB, [
    "link set lo up",
    // Without an address of its own, a bridge borrows that of a port, and changes it as hosts come and go.
    "link add br0 address 02:00:00:00:00:01 type bridge",
    `address add ${OPERATOR_ADDRESS}/24 dev br0`,
    "link set br0 up",
  ]);
}

export async function plugIn(host: string, slot: number): Promise<void> {
  const namespace = hostNamespace(host);
  const mac = `02:00:00:00:00:${slot.toString(16).padStart(2, "0")}`;
  await run(["ip", "netns", "add", namespace]);
  await ip(LAB, [
    `link add port${slot} type veth peer name eth0 address ${mac} netns ${namespace}`,
    `link set port${slot} master br0 up`,
  ]);
  await ip(namespace, ["link set lo up", `address add ${addressOf(slot)}/24 dev eth0`, "link set eth0 up"]);
}

export async function unplug(host: string, slot: number): Promise<void> {
  // The kernel frees a namespace's links lazily, and the next boot needs this name. The link may be gone already.
  await capture(["ip", "-netns", LAB, "link", "delete", `port${slot}`]);
  await removeNamespace(hostNamespace(host));
}

/** Drops, or lets through again, all that a host exchanges with anyone but the operator. */
export async function setPartitioned(host: string, partitioned: boolean): Promise<void> {
  const clear = "add table ip lab\ndelete table ip lab\n";
  const rules = `table ip lab {
    chain incoming {
      type filter hook prerouting priority -400
      iifname "eth0" ip saddr != ${OPERATOR_ADDRESS} drop
    }
    chain outgoing {
      type filter hook postrouting priority 400
      oifname "eth0" ip daddr != ${OPERATOR_ADDRESS} drop
    }
  }\n`;
  await run(inHostNetwork(host, ["nft", "-f", "-"]), { input: partitioned ? clear + rules : clear });
}

export function findNamespaces(): string[] {
  if (!existsSync(NAMESPACES_DIR)) return [];
  return readdirSync(NAMESPACES_DIR).filter((name) => name === LAB || name.startsWith(hostNamespace("")));
}

async function removeNamespace(name: string): Promise<void> {
  if (!existsSync(join(NAMESPACES_DIR, name))) return;
  // Deleting a namespace ends none of its processes.
  await endProcesses(name, async () => parsePids((await capture(["ip", "netns", "pids", name])).stdout));
  await run(["ip", "netns", "delete", name]);
}

export async function removeNetwork(): Promise<void> {
  for (const name of findNamespaces()) await removeNamespace(name);
  await capture(["umount", "--lazy", OUTSIDE_FILE]);
}
