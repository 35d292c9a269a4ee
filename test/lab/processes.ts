import { readFileSync } from "node:fs";
import { waitFor } from "./wait";

/** Reads a file of /proc or /sys, where entries vanish at any moment. A missing one reads as empty. */
export function readIfThere(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

export function parsePids(text: string): number[] {
  return text
    .split("\n")
    .map(Number)
    .filter((pid) => pid > 0);
}

function lineage(pid: number): number[] {
  const parent = Number(/^PPid:\s*(\d+)/m.exec(readIfThere(`/proc/${pid}/status`))?.[1]);
  return parent > 0 ? [pid, ...lineage(parent)] : [pid];
}

/** Kills the processes that `list` returns, until there are none. Spares this process and its ancestors. */
export async function endProcesses(what: string, list: () => Promise<number[]>): Promise<void> {
  const spared = lineage(process.pid);
  await waitFor(`the processes of ${what} to end`, async () => {
    const pids = (await list()).filter((pid) => !spared.includes(pid) && kill(pid));
    return pids.length === 0;
  });
}

/** Returns whether the process was still there. */
function kill(pid: number): boolean {
  try {
    return process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return false;
    throw error;
  }
}
