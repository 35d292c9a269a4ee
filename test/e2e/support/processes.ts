import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { sample } from "./workloads";

/** Collects the command lines of all processes, here and in the lab's hosts, every 20 ms. Call the result to stop. */
export function watchCommandLines(): () => Promise<string> {
  const lines = new Set<string>();
  const stop = sample(async () => {
    for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      try {
        lines.add(readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " "));
      } catch {
        // It has just ended.
      }
    }
  }, 20);
  return () => stop().then(() => [...lines].join("\n"));
}

/** The product's processes in a process group. */
export function runnersIn(group: number): { pid: number; isWorker: boolean }[] {
  const { stdout } = spawnSync("pgrep", ["-g", String(group), "-af", "runner\\.cjs"], { encoding: "utf8" });
  return [...stdout.matchAll(/^(\d+) .*runner\.cjs (\S+)/gm)].map(([, pid, command]) => ({
    pid: Number(pid),
    isWorker: command === "worker",
  }));
}
