import { join } from "node:path";
import { cached } from "../cache";
import { unpackPackages } from "../debian-packages";

/** Returns etcd 3.5, unpacked from Debian 13's package. */
export async function etcdBinary(): Promise<string> {
  const dir = await cached("etcd-trixie", (dir) => unpackPackages(dir, "trixie", ["etcd-server"]));
  return join(dir, "usr/bin/etcd");
}
