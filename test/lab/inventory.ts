import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { withLock } from "./lock";
import { readIfThere } from "./processes";
import { HOSTS_DIR } from "./state";

/** Debian with systemd, or OpenRC with BusyBox's shell and tools. */
export const HOST_KINDS = ["systemd", "openrc"] as const;
export type HostKind = (typeof HOST_KINDS)[number];

export const MAX_PER_ROLE = 89;
const FIRST_FREE_SLOT = 200;
const LAST_SLOT = 254;

export function hostDir(name: string): string {
  if (!/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) {
    throw new Error(`"${name}" cannot name a host. Use up to 63 lower-case letters, digits and inner hyphens.`);
  }
  return join(HOSTS_DIR, name);
}

const slotFile = (name: string): string => join(hostDir(name), "slot");
const kindFile = (name: string): string => join(hostDir(name), "kind");

export const hostNames = (): string[] => (existsSync(HOSTS_DIR) ? readdirSync(HOSTS_DIR) : []);
export const hostExists = (name: string): boolean => existsSync(slotFile(name));

export function requireHost(name: string): void {
  if (!hostExists(name)) throw new Error(`The lab has no host ${name}. It has: ${hostNames().join(", ") || "none"}.`);
}

/** The last byte of a host's address. */
export function slotOf(name: string): number {
  requireHost(name);
  return Number(readFileSync(slotFile(name), "utf8"));
}

export function kindOf(name: string): HostKind {
  requireHost(name);
  return readFileSync(kindFile(name), "utf8") as HostKind;
}

/** Records a new host. server-N gets slot 10 + N, agent-N gets 100 + N, and any other the first free one. */
export function register(name: string, kind: HostKind): Promise<void> {
  return withLock("inventory", async () => {
    if (hostExists(name)) throw new Error(`The lab already has a host ${name}.`);
    const slot = fixedSlot(name) ?? freeSlot();
    mkdirSync(hostDir(name), { recursive: true });
    writeFileSync(kindFile(name), kind);
    writeFileSync(slotFile(name), String(slot));
  });
}

function fixedSlot(name: string): number | undefined {
  const [, role, index] = /^(server|agent)-([1-9]\d*)$/.exec(name) ?? [];
  if (!role || Number(index) > MAX_PER_ROLE) return undefined;
  return (role === "server" ? 10 : 100) + Number(index);
}

function freeSlot(): number {
  const taken = hostNames().map((name) => Number(readIfThere(slotFile(name))));
  for (let slot = FIRST_FREE_SLOT; slot <= LAST_SLOT; slot++) {
    if (!taken.includes(slot)) return slot;
  }
  throw new Error("The lab has no free address. Remove a host first.");
}
