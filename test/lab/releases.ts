import { existsSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { callerDir } from "./foreground";

export interface Releases {
  /** Holds `<version>/k3s`. */
  releasesDir: string;
  /** Oldest first. */
  versions: string[];
  installScript: string;
  /** What the stand-in runs, if it is in use. */
  partsDir?: string;
}

function pathFromEnv(variable: string): string | undefined {
  const value = process.env[variable];
  if (!value) return undefined;
  const path = resolve(callerDir(), value);
  if (!existsSync(path)) throw new Error(`${variable} names ${path}, which does not exist.`);
  return path;
}

function versionsIn(dir: string): string[] {
  const versions = readdirSync(dir).filter((version) => existsSync(join(dir, version, "k3s")));
  if (versions.length === 0) throw new Error(`${dir} holds no release. Expected ${dir}/<version>/k3s.`);
  return versions.sort(new Intl.Collator("en", { numeric: true }).compare);
}

/** The installer and binaries that the environment names, and the stand-in's for the rest. */
export async function prepareReleases(): Promise<Releases> {
  const installScript = pathFromEnv("LAB_INSTALL_SCRIPT");
  const releasesDir = pathFromEnv("LAB_RELEASES");
  if (installScript && releasesDir) return { installScript, releasesDir, versions: versionsIn(releasesDir) };

  const { prepareStandIn } = await import("./standin");
  const standIn = await prepareStandIn();
  return {
    installScript: installScript ?? standIn.installScript,
    releasesDir: releasesDir ?? standIn.releasesDir,
    versions: versionsIn(releasesDir ?? standIn.releasesDir),
    partsDir: standIn.partsDir,
  };
}
