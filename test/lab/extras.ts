import { cached } from "./cache";
import { unpackPackages } from "./debian-packages";
import { insideHost } from "./power";
import { run } from "./run";

/** Unpacks packages that the hosts' root file system lacks into one host. */
async function install(name: string, cacheName: string, packages: string[]): Promise<void> {
  const dir = await cached(cacheName, (to) => unpackPackages(to, "bookworm", packages));
  const unpack = insideHost(name, ["tar", "-C", "/", "--keep-directory-symlink", "-xf", "-"]);
  await run(["bash", "-o", "pipefail", "-c", 'tar -C "$0" -cf - etc usr | "$@"', dir, ...unpack]);
}

/** Puts the fish shell at /usr/bin/fish in a host. */
export function installFish(name: string): Promise<void> {
  return install(name, "fish", ["fish", "fish-common", "libpcre2-32-0"]);
}

/** Puts `rpm` and `rpmbuild` in a host. */
export function installRpm(name: string): Promise<void> {
  const libraries = "librpm9 librpmio9 librpmbuild9 librpmsign9 libpopt0 liblua5.3-0 libsqlite3-0 libreadline8 libdw1";
  const forBuilding = "libelf1 libgomp1 libfsverity0 libmagic1 libmagic-mgc";
  return install(name, "rpm", `rpm rpm-common ${libraries} ${forBuilding}`.split(" "));
}

/** Puts `haproxy` in a host. */
export function installHaproxy(name: string): Promise<void> {
  return install(name, "haproxy", ["haproxy", "liblua5.3-0", "libopentracing-c-wrapper0", "libopentracing1"]);
}
