import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { withLock } from "./lock";
import { capture, progress, run } from "./run";

export const CACHE_DIR = "/var/cache/cdktf-k3s-lab";

/**
 * Returns the cache folder `name`, which `make` fills on first use. It is made in
 * place, because conda prefixes cannot be moved; a marker tells a finished one.
 */
export async function cached(name: string, make: (dir: string) => Promise<void> | void): Promise<string> {
  const dir = join(CACHE_DIR, name);
  const marker = `${dir}.done`;
  const isDone = (): boolean => existsSync(marker) && existsSync(dir);
  if (isDone()) return dir;
  return withLock(`cache-${name}`, async () => {
    if (isDone()) return dir;
    progress(`preparing ${name} (first use only)`);
    rmSync(marker, { force: true });
    await run(["rm", "-rf", "--one-file-system", dir]);
    mkdirSync(dir, { recursive: true });
    await make(dir);
    writeFileSync(marker, "");
    return dir;
  });
}

/** Returns a cached prefix with these conda-forge packages. */
export function condaEnv(name: string, specs: string[]): Promise<string> {
  return cached(name, async (dir) => {
    if ((await capture(["sh", "-c", "command -v micromamba"])).code !== 0) {
      throw new Error(
        `The lab gets ${specs.join(", ")} from conda-forge, but micromamba is not on PATH. ` +
          'It is a single binary: follow "Micromamba Installation" in the Mamba manual, and try again.',
      );
    }
    // micromamba refuses a folder that exists and is not yet a prefix.
    rmSync(dir, { recursive: true });
    const create = ["micromamba", "create", "--yes", "--quiet", "--prefix", dir];
    await withLock("conda", () => run([...create, "--override-channels", "--channel", "conda-forge", ...specs]));
  });
}

/** Installs those of these Debian packages that this machine lacks. */
export function aptInstall(packages: string[]): Promise<void> {
  return withLock("apt", async () => {
    const format = "${Package} ${db:Status-Status}\n";
    const { stdout } = await capture(["dpkg-query", "-W", "-f", format, ...packages]).catch(() => {
      throw new Error(`The lab needs Debian or Ubuntu, to install ${packages.join(", ")}.`);
    });
    const known = stdout.split("\n");
    const missing = packages.filter((name) => !known.includes(`${name} installed`));
    if (missing.length === 0) return;
    progress(`installing ${missing.join(", ")}`);
    const apt = ["apt-get", "-q", "-o", "DPkg::Lock::Timeout=300"];
    const env = { DEBIAN_FRONTEND: "noninteractive" };
    await run([...apt, "update"], { env });
    await run([...apt, "install", "-y", "--no-install-recommends", ...missing], { env });
  });
}
