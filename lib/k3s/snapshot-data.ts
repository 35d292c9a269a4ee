import { createHash } from "node:crypto";
import { pipeline, Readable } from "node:stream";
import { createInflateRaw } from "node:zlib";
import { Failure } from "../local/failure";
import { passwordIn } from "../spec/token";
import { compareVersions, VERSION_PATTERN } from "../spec/version";

// What the bytes of a snapshot say about it. They are read once, as a stream.

export type SnapshotKind = "etcd" | "sqlite";
export type Bytes = AsyncIterable<Buffer>;

/** The files that make up a snapshot. The first is required. */
export const PARTS = { etcd: ["etcd.db"], sqlite: ["state.db", "state.db-wal"] } as const;

export interface Part {
  readonly name: string;
  readonly size: number;
  readonly sha256: string;
}

export interface Examined extends Part {
  /** Why it is not a whole file of its kind. */
  readonly fault?: string;
  /** The keys under which k3s stored the cluster's authorities. Each is made from a token. */
  readonly bootstrapKeys: readonly string[];
  readonly kubeletVersions: readonly string[];
}

const SUM_BYTES = 32;
/** Longer than anything that is searched for, so that a match can span two chunks. */
const OVERLAP = 64;
const BOOTSTRAP_KEY = /\/bootstrap\/[0-9a-f]{12}/g;
/** Field 7 of a Node's `nodeInfo` in protobuf: its tag, its length, the text, and the tag of field 8. */
const KUBELET_VERSION = /:([^])(v1\.[\w.+-]{8,24}?)B/g;

export function isEtcdData(head: Buffer): boolean {
  return head.subarray(16, 20).toString("hex") === "edda0ced";
}

function faultOf(name: string, head: Buffer, size: number, endsInOwnSum: boolean): string | undefined {
  if (name === "etcd.db") {
    if (!isEtcdData(head)) return "it is not an etcd snapshot";
    return endsInOwnSum ? undefined : "it does not match the checksum that etcd gave it, so it is damaged or cut short";
  }
  if (name !== "state.db") return undefined;
  if (!head.toString("latin1").startsWith("SQLite format 3\0")) return "it is not a SQLite database";
  const pageSize = head.length > 17 && head.readUInt16BE(16) > 1 ? head.readUInt16BE(16) : 65536;
  return size % pageSize === 0 ? undefined : "it is cut short";
}

export async function examine(name: string, bytes: Bytes): Promise<Examined> {
  const hash = createHash("sha256");
  const [keys, versions] = [new Set<string>(), new Set<string>()];
  let [head, held, size] = [Buffer.alloc(0), Buffer.alloc(0), 0];
  for await (const chunk of bytes) {
    size += chunk.length;
    if (head.length < OVERLAP) head = Buffer.concat([head, chunk.subarray(0, OVERLAP)]);
    const window = Buffer.concat([held, chunk]);
    const text = window.toString("latin1");
    for (const [key] of text.matchAll(BOOTSTRAP_KEY)) keys.add(key);
    for (const [, length, version] of text.matchAll(KUBELET_VERSION)) {
      if (length!.charCodeAt(0) === version!.length && VERSION_PATTERN.test(version!)) versions.add(version!);
    }
    hash.update(window.subarray(0, -OVERLAP));
    held = window.subarray(-OVERLAP);
  }
  // etcd ends a snapshot with the SHA-256 of all that comes before.
  const ownSum = held.subarray(-SUM_BYTES);
  const endsInOwnSum = hash.update(held.subarray(0, -SUM_BYTES)).copy().digest().equals(ownSum);
  return {
    name,
    size,
    sha256: hash.update(ownSum).digest("hex"),
    fault: faultOf(name, head, size, endsInOwnSum),
    bootstrapKeys: [...keys],
    kubeletVersions: [...versions],
  };
}

/** A server runs a kubelet of its own version, and no kubelet is newer than the servers. */
export function versionIn(parts: readonly Examined[]): string | undefined {
  return parts
    .flatMap((part) => part.kubeletVersions)
    .sort(compareVersions)
    .at(-1);
}

/** The token with which k3s can decrypt the authorities in this snapshot. */
export function tokenFor(parts: readonly Examined[], candidates: readonly string[]): string | undefined {
  const keys = parts.flatMap((part) => part.bootstrapKeys);
  const isKey = (text: string): boolean =>
    keys.includes(`/bootstrap/${createHash("sha256").update(text).digest("hex").slice(0, 12)}`);
  // The first releases of v1.21 made the key from the whole token, or from none.
  return (
    candidates.find((token) => isKey(passwordIn(token)) || isKey(token)) ?? (isKey("") ? candidates[0] : undefined)
  );
}

const ZIP_HEADER = 30;

async function* deflatedIn(zip: Bytes): Bytes {
  let head: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of zip) {
    if (!head) {
      yield chunk;
      continue;
    }
    head = Buffer.concat([head, chunk]);
    if (head.length < ZIP_HEADER) continue;
    if (head.toString("latin1", 0, 4) !== "PK\x03\x04" || head.readUInt16LE(8) !== 8) {
      throw new Failure("it is not a zip file that k3s made");
    }
    const start: number = ZIP_HEADER + head.readUInt16LE(26) + head.readUInt16LE(28);
    if (head.length < start) continue;
    yield head.subarray(start);
    head = undefined;
  }
}

/** The one file in what `etcd-snapshot-compress` writes. Libraries for zip need to seek, and this comes over SSH. */
export function unzip(zip: Bytes): Bytes {
  // A fault also reaches whoever reads the result.
  return pipeline(Readable.from(deflatedIn(zip)), createInflateRaw(), () => undefined);
}
