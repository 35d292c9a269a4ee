import { execFileSync, spawn } from "node:child_process";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { outsideLab } from "../../lab";
import type { Json } from "./api";

const REPO = resolve(__dirname, "../../..");
let installed: string | undefined;

/** The path of `cdktf-k3s`, from the package as it is built now, packed and installed in an empty project. */
export function installedCommand(): string {
  if (installed) return installed;
  const dir = mkdtempSync(join(tmpdir(), "k3s-command-"));
  process.on("exit", () => rmSync(dir, { recursive: true, force: true }));
  const npm = (cwd: string, ...args: string[]): string => {
    const [program, ...rest] = outsideLab(["npm", "--prefer-offline", "--loglevel=error", ...args]);
    return execFileSync(program!, rest, { cwd, encoding: "utf8" }).trim();
  };
  // Packing a folder runs its `prepare`, whatever the flags say, so this packs a copy that has no scripts.
  const source = mkdtempSync(join(dir, "source-"));
  execFileSync("cp", ["-r", join(REPO, "dist"), join(REPO, "package.json"), source]);
  npm(source, "pkg", "delete", "scripts");
  const archive = npm(source, "pack", "--silent", "--pack-destination", dir);
  writeFileSync(join(dir, "package.json"), "{}");
  // The command must need none of the library's peers.
  npm(dir, "install", "--legacy-peer-deps", "--no-audit", "--no-fund", join(dir, archive));
  return (installed = join(dir, "node_modules/.bin/cdktf-k3s"));
}

export interface Result {
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Invocation {
  readonly done: Promise<Result>;
  /** Resolves when the progress so far matches, and fails if the command ends first. */
  says(pattern: RegExp): Promise<void>;
  signal(name: NodeJS.Signals): void;
}

/** Starts the installed command in a project's folder, with no terminal. */
export function startCommand({ dir }: { dir: string }, args: readonly string[], env?: NodeJS.ProcessEnv): Invocation {
  const child = spawn(installedCommand(), args, {
    cwd: dir,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const note = (text: string): void => {
    const stamped = text.replace(/^(?=.)/gm, `${new Date().toISOString().slice(11, 21)} `);
    if (process.env.E2E_LOG) appendFileSync(process.env.E2E_LOG, stamped);
  };
  note(`$ cdktf-k3s ${args.join(" ")}\n`);
  const said = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      said[name] += text;
      if (args[0] !== "kubeconfig") note(text);
    });
  }
  const done = new Promise<Result>((resolve, reject) =>
    child.on("error", reject).on("close", (code) => resolve({ code, ...said })),
  );
  const says = (pattern: RegExp): Promise<void> =>
    new Promise((resolve, reject) => {
      const check = (): unknown => pattern.test(said.stderr) && resolve();
      child.stderr.on("data", check);
      check();
      done.then(() => reject(new Error(`never said ${pattern}:\n${said.stderr}${said.stdout}`)), reject);
    });
  return { done, says, signal: (name) => void child.kill(name) };
}

export function command(project: { dir: string }, ...args: string[]): Promise<Result> {
  return startCommand(project, args).done;
}

/** The result of a command that must succeed. */
export async function commandSucceeds(project: { dir: string }, ...args: string[]): Promise<Result> {
  const result = await command(project, ...args);
  if (result.code !== 0) throw new Error(`exit code ${result.code}:\n${result.stderr}${result.stdout}`);
  return result;
}

/** What a command prints with `-o json`, whatever its exit code. */
export async function commandJson(project: { dir: string }, ...args: string[]): Promise<Json> {
  const { code, stdout, stderr } = await command(project, ...args, "-o", "json");
  if (stdout === "") throw new Error(`exit code ${code}:\n${stderr}`);
  return JSON.parse(stdout);
}
