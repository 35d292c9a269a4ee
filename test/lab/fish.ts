import { cached } from "./cache";
import { unpackPackages } from "./debian-packages";
import { insideHost } from "./power";
import { run } from "./run";

const prepareFish = (): Promise<string> =>
  cached("fish", (dir) => unpackPackages(dir, "bookworm", ["fish", "fish-common", "libpcre2-32-0"]));

/** Puts the fish shell at /usr/bin/fish in a host. */
export async function installFish(name: string): Promise<void> {
  const unpack = insideHost(name, ["tar", "-C", "/", "--keep-directory-symlink", "-xf", "-"]);
  await run(["bash", "-o", "pipefail", "-c", 'tar -C "$0" -cf - etc usr | "$@"', await prepareFish(), ...unpack]);
}
