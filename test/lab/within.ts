import { spawn } from "node:child_process";
import { join } from "node:path";
import { exitCodeFor, foreground, STOP_SIGNALS } from "./foreground";
import { closeLab, openLab } from "./lifecycle";
import { insideLab } from "./network";
import { REPO_DIR, requireLab } from "./state";
import { prepareTools } from "./tools";

/** Runs a command on the bridge of the lab that is up, with the tools on PATH. Returns its exit code. */
export async function exec(argv: string[]): Promise<number> {
  requireLab();
  return foreground(insideLab(argv), await prepareTools());
}

/** Opens a lab with no hosts, runs a command in it, and removes the lab whatever happens. */
export async function within(argv: string[]): Promise<number> {
  let stopSignal: NodeJS.Signals | undefined;
  for (const signal of STOP_SIGNALS) process.on(signal, () => (stopSignal = signal));
  await openLab();
  const dismissGuard = guard();
  try {
    return stopSignal ? exitCodeFor(stopSignal) : await exec(argv);
  } finally {
    await closeLab().finally(dismissGuard);
  }
}

/** Starts a process that runs `down` if this one is killed before it calls the returned function. */
function guard(): () => void {
  const down = [process.execPath, "--import", "tsx", join(__dirname, "cli.ts"), "down"];
  const watcher = spawn("sh", ["-c", 'read -r _ || exec "$@"', "sh", ...down], {
    cwd: REPO_DIR,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  return () => watcher.stdin.end("\n");
}
