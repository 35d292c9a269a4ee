import { spawn } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";

const LOCK_DIR = "/run/lock/cdktf-k3s-lab";

/**
 * Runs `work` while holding a machine-wide lock. The holder is a `flock` that
 * reads from this process, so a crash releases the lock too.
 */
export async function withLock<T>(name: string, work: () => Promise<T>): Promise<T> {
  mkdirSync(LOCK_DIR, { recursive: true });
  const file = join(LOCK_DIR, encodeURIComponent(name));
  const holder = spawn("flock", [file, "sh", "-c", "echo; exec cat"], {
    stdio: ["pipe", "pipe", "ignore"],
  });
  await new Promise((resolve, reject) => {
    holder.stdout.once("data", resolve);
    holder.once("error", reject);
    holder.once("exit", () => reject(new Error(`Could not lock ${file}.`)));
  });
  try {
    return await work();
  } finally {
    holder.stdin.end();
  }
}
