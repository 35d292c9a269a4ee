import { spawn } from "node:child_process";

export interface Result {
  code: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  input?: string | Buffer;
  env?: NodeJS.ProcessEnv;
}

/** Runs a program to its end and returns what it printed, whatever its exit code. */
export function capture(argv: string[], options: RunOptions = {}): Promise<Result> {
  const [program = "", ...args] = argv;
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { env: { ...process.env, ...options.env } });
    let stdout = "";
    let stderr = "";
    child.stdout.setEncoding("utf8").on("data", (text: string) => (stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr += text));
    child.on("error", reject);
    child.on("close", (code) => resolve({ code: code ?? 1, stdout, stderr }));
    // A program may exit without reading its input.
    child.stdin.on("error", () => undefined).end(options.input);
  });
}

/** Runs a program and returns its standard output. Throws if it fails. */
export async function run(argv: string[], options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await capture(argv, options);
  if (code !== 0) {
    const tail = (stdout + stderr).trim().split("\n").slice(-20).join("\n");
    throw new Error(`\`${argv.join(" ")}\` exited with ${code}:\n${tail}`);
  }
  return stdout;
}

/** Progress goes to standard error, which keeps standard output for JSON. */
export function progress(message: string): void {
  process.stderr.write(`lab  ${message}\n`);
}

/** Like `Promise.all`, but throws only once all have ended, so that no work races the clean-up. */
export async function settle<T extends readonly unknown[] | []>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
