import { cpSync, existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_DATA_DIR } from "./paths";
import { RELEASE_HASH } from "./release";

const PROGRAMS = ["containerd", "containerd-shim-runc-v2"];

/** Gives the release a folder under `data/` when it first runs, and never deletes one. Returns its programs' folder. */
export function unpackRelease(dataDir: string): string {
  const path = (name: string): string => join(dataDir, "data", name);
  const [dir, current] = [path(RELEASE_HASH), path("current")];
  const inDefaultPlace = join(DEFAULT_DATA_DIR, "data", RELEASE_HASH);
  if (!existsSync(dir) && existsSync(inDefaultPlace)) return join(inDefaultPlace, "bin");
  if (!existsSync(dir)) {
    for (const name of PROGRAMS) cpSync(join("/usr/bin", name), join(`${dir}-tmp`, "bin", name));
    if (existsSync(current)) renameSync(current, path("previous"));
    renameSync(`${dir}-tmp`, dir);
    symlinkSync(dir, current);
    mkdirSync(path("cni"), { recursive: true });
    rmSync(path("cni/cni"), { force: true });
    symlinkSync(join(dir, "bin/cni"), path("cni/cni"));
  }
  return join(dir, "bin");
}
