import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { deflateRawSync } from "node:zlib";

export const sha256 = (data) => createHash("sha256").update(data).digest("hex");

export const PASSWORD = "0123456789abcdef-secret";
export const tokenOf = (password = PASSWORD, authority = "a") => `K10${authority.repeat(64)}::server:${password}`;

function pages(head, password, versions) {
  const data = randomBytes(3 * 4096);
  const nodes = versions.map((version) => `:${String.fromCharCode(version.length)}${version}B\0`);
  data.write(head, 0, "latin1");
  data.write(`/bootstrap/${sha256(password).slice(0, 12)}\0${nodes.join("")}`, 5000, "latin1");
  return data;
}

/** Bytes with the marks of an etcd snapshot: its magic number, k3s's key, Nodes' versions, and the checksum at its end. */
export function etcdData({ password = PASSWORD, versions = ["v1.32.3+k3s1"] } = {}) {
  const data = pages(`${"\0".repeat(16)}\xed\xda\x0c\xed`, password, versions);
  return Buffer.concat([data, Buffer.from(sha256(data), "hex")]);
}

export const sqliteData = () => pages("SQLite format 3\0\x10\0", PASSWORD, ["v1.32.3+k3s1"]);

/** As Go writes a zip file: no sizes in the header, and more after the data. */
export function zipped(data) {
  const header = Buffer.alloc(30);
  header.write("PK\x03\x04\x14\0\x08\0\x08\0", "latin1");
  header.writeUInt16LE(4, 26);
  header.writeUInt16LE(9, 28);
  return Buffer.concat([
    header,
    Buffer.from("name"),
    Buffer.alloc(9),
    deflateRawSync(data),
    Buffer.from("PK\x07\x08 and more"),
  ]);
}

export function inChunks(data, size = 1000) {
  const count = Math.ceil(data.length / size);
  return Readable.from(Array.from({ length: count }, (_, i) => data.subarray(i * size, (i + 1) * size)));
}

export function snapshotOf(files = { "etcd.db": etcdData() }, more = {}) {
  return {
    name: "nightly",
    cluster: "prod",
    datastore: "etcd.db" in files ? "etcd" : "sqlite",
    version: "v1.32.3+k3s1",
    takenAt: "2026-01-02T03:04:05Z",
    settings: { "cluster-cidr": "10.42.0.0/16" },
    token: tokenOf(),
    parts: Object.entries(files).map(([name, data]) => ({ name, size: data.length, sha256: sha256(data) })),
    read: (name) => inChunks(files[name]),
    ...more,
  };
}
