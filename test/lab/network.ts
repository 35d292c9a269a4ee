import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { endProcesses, parsePids } from "./processes";
import { capture, run } from "./run";
import { LAB, STATE_DIR } from "./state";

const NAMESPACES_DIR = "/run/netns";
const OUTSIDE_FILE = join(STATE_DIR, "outside.net");

/** The public ones are on eth0, which the operator shares. The private ones are on eth1, which only hosts have. */
export type Addresses = Record<"public" | "public6" | "private" | "private6", string>;

/** From the ranges reserved for benchmarks and documentation, and known only to the closed bridges. */
export const addressesAt = (slot: number): Addresses => ({
  public: `198.18.0.${slot}`,
  public6: `2001:db8::${slot}`,
  private: `198.19.0.${slot}`,
  private6: `2001:db8:1::${slot}`,
});
const OPERATOR = addressesAt(1);
export const OPERATOR_ADDRESS = OPERATOR.public;

const NETWORKS = [0, 1];
const portName = (network: number, slot: number): string => `port${network}-${slot}`;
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
    `address add ${OPERATOR.public6}/64 dev br0 nodad`,
    "link set br0 up",
    "link add br1 type bridge",
    "link set br1 addrgenmode none",
    "link set br1 up",
  ]);
}

export async function plugIn(host: string, slot: number): Promise<void> {
  const namespace = hostNamespace(host);
  const addresses = addressesAt(slot);
  const cable = (network: number): string[] => {
    const mac = `02:00:00:00:0${network}:${slot.toString(16).padStart(2, "0")}`;
    return [
      `link add ${portName(network, slot)} type veth peer name eth${network} address ${mac} netns ${namespace}`,
      `link set ${portName(network, slot)} master br${network} up`,
    ];
  };
  const configure = (link: string, v4: string, v6: string): string[] => [
    `address add ${v4}/24 dev ${link}`,
    `address add ${v6}/64 dev ${link} nodad`,
    `link set ${link} up`,
  ];
  await run(["ip", "netns", "add", namespace]);
  await ip(LAB, NETWORKS.flatMap(cable));
  await ip(namespace, [
    "link set lo up",
    ...configure("eth0", addresses.public, addresses.public6),
    ...configure("eth1", addresses.private, addresses.private6),
  ]);
}

export async function unplug(host: string, slot: number): Promise<void> {
  // The kernel frees a namespace's links lazily, and the next boot needs these names. A link may be gone already.
  for (const network of NETWORKS) await capture(["ip", "-netns", LAB, "link", "delete", portName(network, slot)]);
  await removeNamespace(hostNamespace(host));
}

/** Drops, or lets through again, all that a host exchanges with anyone but the operator. */
export async function setPartitioned(host: string, partitioned: boolean): Promise<void> {
  const clear = "add table inet lab\ndelete table inet lab\n";
  const rules = `table inet lab {
    chain incoming {
      type filter hook prerouting priority -400
      icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
      iifname { "eth0", "eth1" } ip saddr != ${OPERATOR.public} drop
      iifname { "eth0", "eth1" } ip6 saddr != ${OPERATOR.public6} drop
    }
    chain outgoing {
      type filter hook postrouting priority 400
      icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
      oifname { "eth0", "eth1" } ip daddr != ${OPERATOR.public} drop
      oifname { "eth0", "eth1" } ip6 daddr != ${OPERATOR.public6} drop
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
