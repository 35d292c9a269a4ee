import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { STAGING_DIR, STATE_DIR } from "../k3s/paths";
import { findProcess } from "../k3s/service";
import { Failure } from "../local/errors";
import type { Access, Role } from "../spec/cluster";
import type { Host } from "../ssh/host";
import { flush, type Script, sh, writeFile } from "../ssh/quote";

export const RECORD_FILE = `${STATE_DIR}/record.json`;
/** Exists once a change's files are all in place, and names the process that was running then. */
export const INSTALLED_FILE = `${STATE_DIR}/installed`;

const scalar = z.union([z.string(), z.number(), z.boolean()]);
const runtime = z.object({
  version: z.string(),
  config: z.record(z.string(), z.union([scalar, z.array(scalar).readonly()])),
  env: z.record(z.string(), z.string()),
  files: z.record(z.string(), z.string()).optional(),
});

const startState = z.object({
  /** The checksums of the unit, and of other people's files that k3s starts from, by path. */
  files: z.record(z.string(), z.string()),
  /** From an agent's join file. */
  server: z.string().optional(),
  tokenChecksum: z.string().optional(),
});
export type StartState = z.output<typeof startState>;

const recordSchema = z.object({
  format: z.literal(1),
  /** The `owner` of the Terraform state that manages this host. */
  cluster: z.string(),
  /** Who that is. A record that 0.1.0 wrote lacks it until the next deploy. */
  owner: z
    .object({
      stack: z.string(),
      construct: z.string(),
      deletionProtection: z.boolean(),
      /** The states that managed the cluster before, oldest first. */
      earlier: z.array(z.string()),
    })
    .optional(),
  node: z.string(),
  machineId: z.string().optional(),
  /** What was last proved healthy. */
  proved: runtime.optional(),
  /** What else k3s started from at that time. A record of an earlier release lacks it until the node's next restart. */
  startState: startState.optional(),
  /** A change that has begun and is not proved yet. */
  change: z
    .object({
      /** Absent while the node is being put back. */
      to: runtime.optional(),
      /** The process that runs `proved`, if it still ran when the change began. */
      provedProcess: z.string().optional(),
      /** The version of the binary and files that are kept to go back to. */
      previousVersion: z.string().optional(),
      /** Present in a repair of drift: the files that it moves away, and that a rollback brings back. */
      setAside: z.array(z.string()).optional(),
    })
    .optional(),
});

/** What a host remembers. Later releases must go on reading format 1. */
export type HostRecord = z.output<typeof recordSchema>;

/** The part of a record that says who manages the cluster. */
export type Claim = Pick<HostRecord, "cluster" | "owner">;

export const DAMAGED_RECORD = `${RECORD_FILE} on its host is damaged, so it is not known whether the k3s there is this cluster's. To write the file anew, deploy the node with a new \`rollout.restartAfter\`. Or uninstall k3s there yourself, and delete the file.`;

/** A restore that could read no state records no owner, and any state that lists the node may claim it. */
export function isOwnedBy(record: HostRecord | undefined, owner: string): boolean {
  return record?.cluster === owner || record?.cluster === "";
}

/** Gives nothing for a damaged record. A deploy then writes a new one, which costs one guarded restart. */
export function parseRecord(text: string | undefined): HostRecord | undefined {
  let data: { format?: unknown } | null;
  try {
    data = JSON.parse(text ?? "") as typeof data;
  } catch {
    return undefined;
  }
  if (typeof data?.format === "number" && data.format > 1) {
    throw new Failure(`${RECORD_FILE} was written by a later release of cdktf-k3s. Upgrade the library.`);
  }
  return recordSchema.safeParse(data).data;
}

/** Records that a change begins, before any file is touched. */
export function recordChange(record: HostRecord): Script {
  // On a full disk this fails before it has taken anything away.
  const next = `${RECORD_FILE}.next`;
  return sh`${writeFile(next, JSON.stringify(record))}
    rm -f ${INSTALLED_FILE}; mv -f ${next} ${RECORD_FILE}
    ${flush(RECORD_FILE)}`;
}

/** Notes who manages the node from now on, and on which machine, and changes nothing else. */
export async function recordClaim(
  host: Host,
  record: HostRecord | undefined,
  node: Access,
  claim: Claim,
): Promise<void> {
  if (record?.node !== node.name) return;
  const text = JSON.stringify({ ...record, ...claim, machineId: node.machineId });
  if (!isDeepStrictEqual(JSON.parse(text), record)) await host.run(writeFile(RECORD_FILE, text));
}

/** Records that any later process starts from the new files, and prints the present one. */
export function recordInstalled(role: Role): Script {
  // An empty file says that no process ran, so a full disk must leave none.
  const next = `${INSTALLED_FILE}.next`;
  return sh`${findProcess(role)}
    printf %s "$process" > ${next}; mv -f ${next} ${INSTALLED_FILE}; printf %s "$process"`;
}

/** Records that no change is under way. It comes last, so that a change that is half done is seen as not done. */
export function recordDone(record: HostRecord): Script {
  return sh`${writeFile(RECORD_FILE, JSON.stringify({ ...record, change: undefined }))}
    rm -rf ${INSTALLED_FILE} ${STAGING_DIR}`;
}
