import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Starts the name of every network namespace and cgroup that the lab makes. */
export const LAB = "cdktf-k3s-lab";
export const REPO_DIR = join(__dirname, "..", "..");
export const STATE_DIR = `/var/lib/${LAB}`;
export const HOSTS_DIR = join(STATE_DIR, "hosts");
export const SEED_DIR = join(STATE_DIR, "seed");
export const KEY_FILE = join(STATE_DIR, "id_ed25519");
const SETTINGS_FILE = join(STATE_DIR, "settings.json");

/** What the process that opened the lab leaves for those that use it. */
export interface Settings {
  baseDir: string;
  partsDir?: string;
  versions: string[];
}

export function writeSettings(settings: Settings): void {
  writeFileSync(SETTINGS_FILE, JSON.stringify(settings));
}

export function requireLab(): void {
  if (!existsSync(SETTINGS_FILE)) throw new Error("No lab is up. Start one with `npm run -s lab -- up`.");
}

export function readSettings(): Settings {
  requireLab();
  return JSON.parse(readFileSync(SETTINGS_FILE, "utf8")) as Settings;
}
