import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";

export const STOP_SIGNALS: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"];

/** The folder in which the user typed the command. npm moves to the package's root before it runs a script. */
export function callerDir(): string {
  return process.env.INIT_CWD ?? process.cwd();
}

export function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Runs a command in the caller's folder, on this process's stdio, and returns its exit code. */
export function foreground(argv: string[], env: NodeJS.ProcessEnv = {}): Promise<number> {
  const [program = "", ...args] = argv;
  const cwd = callerDir();
  const child = spawn(program, args, { cwd, env: { ...process.env, PWD: cwd, ...env }, stdio: "inherit" });
  const forward = (signal: NodeJS.Signals): void => {
    // A terminal sends Ctrl-C to the child as well, and a second one makes Terraform abort.
    if (signal !== "SIGINT" || !isatty(0)) child.kill(signal);
  };
  for (const signal of STOP_SIGNALS) process.on(signal, forward);
  return new Promise<number>((resolve, reject) => {
    child.on("error", reject);
    child.on("exit", (code, signal) => resolve(signal ? exitCodeFor(signal) : (code ?? 1)));
  }).finally(() => STOP_SIGNALS.forEach((signal) => process.off(signal, forward)));
}
