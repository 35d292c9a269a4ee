import { join } from "node:path";
import { cached } from "../cache";
import { unpackPackages } from "../debian-packages";

/** Returns the programs of etcd 3.5, unpacked from Debian 13's package. */
export async function etcdPrograms(): Promise<string[]> {
  const dir = await cached("etcd-trixie", (dir) => unpackPackages(dir, "trixie", ["etcd-server"]));
  return ["etcd", "etcdutl"].map((program) => join(dir, "usr/bin", program));
}
