import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { examine, tokenFor, unzip, versionIn } from "../../lib/k3s/snapshot-data";
import { etcdData, inChunks, PASSWORD, sha256, sqliteData, tokenOf, zipped } from "./snapshot-samples";

const look = (data, name = "etcd.db") => examine(name, inChunks(data));

test("a snapshot reads the same however it is cut into chunks, zipped or not", async () => {
  const data = etcdData({ versions: ["v1.9.11+k3s1", "v1.33.4+k3s2", "v1.33.4+k3s1"] });
  const property = fc.asyncProperty(fc.integer({ min: 7, max: 20_000 }), fc.boolean(), async (size, isZipped) => {
    const part = await examine("etcd.db", isZipped ? unzip(inChunks(zipped(data), size)) : inChunks(data, size));
    expect(part).toMatchObject({ size: data.length, sha256: sha256(data), fault: undefined });
    expect(versionIn([part])).toBe("v1.33.4+k3s2");
    expect(tokenFor([part], [tokenOf()])).toBe(tokenOf());
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("one changed or missing byte shows in an etcd snapshot", async () => {
  const data = etcdData();
  const flipped = Buffer.from(data);
  flipped[9000] ^= 1;
  expect((await look(flipped)).fault).toContain("damaged or cut short");
  expect((await look(data.subarray(0, -1))).fault).toContain("damaged or cut short");
  expect((await look(Buffer.alloc(0))).fault).toBe("it is not an etcd snapshot");
});

test("a SQLite database has its header and whole pages", async () => {
  expect((await look(sqliteData(), "state.db")).fault).toBeUndefined();
  expect((await look(sqliteData().subarray(0, 6000), "state.db")).fault).toBe("it is cut short");
  expect((await look(etcdData(), "state.db")).fault).toBe("it is not a SQLite database");
});

test("a version in other text is not a Node's", async () => {
  const part = await look(Buffer.from('{"version":"v1.34.1+k3s1B"} image: v1.35.0+k3s1'), "state.db-wal");
  expect(versionIn([part])).toBeUndefined();
});

test("the token is the one whose key the snapshot holds", async () => {
  const parts = [await look(etcdData())];
  expect(tokenFor(parts, [tokenOf("rotated"), PASSWORD])).toBe(PASSWORD);
  expect(tokenFor(parts, [tokenOf("rotated")])).toBeUndefined();
  expect(tokenFor([await look(etcdData({ password: "" }))], [tokenOf("any")])).toBe(tokenOf("any"));
});

test("a zip file that is cut short, or is none, fails the reader", async () => {
  await expect(buffer(unzip(inChunks(zipped(etcdData()).subarray(0, 5000))))).rejects.toThrow("unexpected end");
  await expect(buffer(unzip(inChunks(etcdData())))).rejects.toThrow("not a zip file");
});
