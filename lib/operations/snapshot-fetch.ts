import { constants, createReadStream, existsSync, mkdtempSync, rmSync } from "node:fs";
import { copyFile, link, open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { knownTokens } from "../k3s/datastore";
import { type Bytes, examine, type Examined, PARTS, tokenFor, unzip, versionIn } from "../k3s/snapshot-data";
import { readSnapshotFile, type Snapshot, writeSnapshotFile } from "../k3s/snapshot-file";
import { SNAPSHOT_SECONDS, type StoredSnapshot } from "../k3s/snapshots";
import { Failure, messageOf } from "../local/failure";
import { during } from "../local/wait";
import { effectiveValue } from "../spec/config";
import type { Host } from "../ssh/host";
import { sh } from "../ssh/quote";
import type { Deploy } from "./deploy";
import { settingsOf } from "./snapshot";

// Reading a snapshot that lies on a server: to check it before a restore, or to download it.

/** Addresses and names in the data were made from these. */
const RECORDED_KEYS = ["cluster-cidr", "service-cidr", "cluster-domain"];

const isZipped = ({ name, datastore }: StoredSnapshot): boolean => datastore === "etcd" && name.endsWith(".zip");

/** Where a part lies on the snapshot's server. A compressed one lies nowhere as it is. */
export function pathOfPart(stored: StoredSnapshot, part: string): string | undefined {
  if (isZipped(stored)) return undefined;
  return stored.datastore === "etcd" ? stored.path : `${stored.path}/${part}`;
}

async function* readPart(host: Host, stored: StoredSnapshot, part: string): Bytes {
  const bytes: Bytes = await host.download(pathOfPart(stored, part) ?? stored.path);
  yield* isZipped(stored) ? unzip(bytes) : bytes;
}

async function* copiedTo(path: string, bytes: Bytes): Bytes {
  const file = await open(path, "wx", 0o600);
  try {
    for await (const chunk of bytes) {
      await file.appendFile(chunk);
      yield chunk;
    }
  } finally {
    await file.close();
  }
}

async function examineParts(host: Host, stored: StoredSnapshot, spool?: string): Promise<Examined[]> {
  const parts: Examined[] = [];
  for (const [i, name] of PARTS[stored.datastore].entries()) {
    const path = pathOfPart(stored, name);
    if (i > 0 && (await host.attempt(sh`[ -f ${path!} ]`)).code !== 0) continue;
    const bytes = readPart(host, stored, name);
    const part = await examine(name, spool === undefined ? bytes : copiedTo(join(spool, name), bytes));
    // Only etcd's snapshots carry a checksum of their own.
    if (name !== "etcd.db" && !(await host.run(sh`sha256sum < ${path!}`, SNAPSHOT_SECONDS)).startsWith(part.sha256)) {
      throw new Failure("it came out different on this machine");
    }
    if (part.fault !== undefined) throw new Failure(part.fault);
    parts.push(part);
  }
  return parts;
}

/** Reads a snapshot to its end, and finds the token that opens it. With `spool`, its parts stay in that folder. */
export async function openStored(deploy: Deploy, stored: StoredSnapshot, spool?: string): Promise<Snapshot> {
  const { fleet, id, description } = deploy;
  const node = fleet.servers.find(({ name }) => name === stored.server)!;
  const host = fleet.host(node);
  const refusal = (why: string): Failure =>
    new Failure(`${stored.name} on ${stored.server} cannot be used: ${why}. Nothing was changed.`);
  const parts = await during(node.name, "the snapshot to be read", examineParts(host, stored, spool)).catch(
    (error: unknown) => Promise.reject(refusal(messageOf(error))),
  );

  let token: string | undefined;
  for (const server of new Set([node, ...fleet.servers])) {
    const tokens = fleet.recall(server).then(({ dataDir }) => knownTokens(fleet.host(server), dataDir, stored.path));
    token = tokenFor(parts, await tokens.catch(() => []));
    if (token !== undefined) break;
  }
  if (description.token !== undefined) token ??= tokenFor(parts, [description.token]);
  const facts = await fleet.recall(node);
  if (token === undefined) {
    throw refusal(
      `no token on the servers opens it. Write the token that the cluster had then to ${facts.dataDir}/snapshot-token on ${node.name}, and try again`,
    );
  }
  return {
    name: stored.name,
    cluster: id,
    datastore: stored.datastore,
    version: stored.version ?? versionIn(parts),
    takenAt: stored.takenAt,
    settings: Object.fromEntries(RECORDED_KEYS.map((key) => [key, effectiveValue(settingsOf(node, facts), key)])),
    token,
    parts,
    read: (part) => (spool === undefined ? readPart(host, stored, part) : createReadStream(join(spool, part))),
  };
}

/** Writes the snapshot and its token to a new file, which gets its name only once it has been read back. */
export async function downloadSnapshot(deploy: Deploy, stored: StoredSnapshot, path: string): Promise<Snapshot> {
  const inTheWay = new Failure(`${path} exists, and is left as it is. Name another file, or remove it.`);
  if (existsSync(path)) throw inTheWay;
  let spool: string | undefined;
  const cleanUp = (): void => void (spool && rmSync(spool, { recursive: true, force: true }));
  process.on("exit", cleanUp);
  try {
    spool = mkdtempSync(join(dirname(path), ".cdktf-k3s-"));
    const draft = join(spool, "draft");
    const snapshot = await openStored(deploy, stored, spool);
    await during(deploy.id, "the file to be written", writeSnapshotFile(draft, snapshot));
    await during(deploy.id, "the file to be read back", readSnapshotFile(draft));
    // Neither replaces a file. Not every file system has links.
    await link(draft, path).catch(() => copyFile(draft, path, constants.COPYFILE_EXCL));
    return snapshot;
  } catch (error) {
    const { code, syscall } = error as NodeJS.ErrnoException;
    if (syscall === undefined) throw error;
    const why = code === "ENOENT" ? "its folder does not exist" : messageOf(error).split(",")[0];
    throw code === "EEXIST" ? inTheWay : new Failure(`${path} cannot be written: ${why}.`);
  } finally {
    process.off("exit", cleanUp);
    cleanUp();
  }
}
