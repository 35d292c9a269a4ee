import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import * as z from "zod";
import { Failure, indent, messageOf } from "../../local/failure";
import { log } from "../../local/log";
import { parseState, type State } from "../../local/state";
import { during } from "../../local/wait";
import type { Stack } from "./locate";

const LOCK_FILE = ".terraform.lock.hcl";
const TERRAFORM_MS = 15 * 60_000;

const readIfThere = (file: string): string => (existsSync(file) ? readFileSync(file, "utf8") : "");

function isOnPath(program: string): boolean {
  const dirs = (process.env.PATH ?? "").split(delimiter);
  return dirs.some((dir) => existsSync(join(dir, program)) || existsSync(join(dir, `${program}.exe`)));
}

/** The program that CDKTF would use, or else the one that initialised this folder. */
function programFor(dir: string): string {
  if (process.env.TERRAFORM_BINARY_NAME) return process.env.TERRAFORM_BINARY_NAME;
  const prefersTofu = readIfThere(join(dir, LOCK_FILE)).includes("registry.opentofu.org") || !isOnPath("terraform");
  return prefersTofu && isOnPath("tofu") ? "tofu" : "terraform";
}

/** Returns what Terraform prints. That may hold secrets, so a failure quotes its standard error alone. */
export async function terraform(
  dir: string,
  args: readonly string[],
  { input = "", env = {} }: { input?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<string> {
  const program = programFor(dir);
  const running = promisify(execFile)(program, args, {
    cwd: dir,
    maxBuffer: 2 ** 29,
    timeout: TERRAFORM_MS,
    env: { ...process.env, TF_CLI_ARGS: "", CHECKPOINT_DISABLE: "1", ...env },
  });
  running.child.stdin?.on("error", () => undefined).end(input);
  try {
    return (await running).stdout;
  } catch (error) {
    const { code, stderr = "" } = error as { code?: unknown; stderr?: string };
    if (code === "ENOENT") throw new Failure(`${program} is not on PATH. Install it, or set TERRAFORM_BINARY_NAME.`);
    throw new Failure(`\`${program} ${args[0]}\` failed:\n${indent(stderr.trim() || "it gave no reason")}`);
  }
}

/** Runs work that needs the stack's backend or providers, and initialises the folder if Terraform asks for that. */
export async function initialised<T>({ name, dir }: Stack, work: () => Promise<T>): Promise<T> {
  return work().catch(async (error: unknown) => {
    if (!/\b(terraform|tofu)\s+init\b/.test(messageOf(error))) throw error;
    log(name, `running \`${programFor(dir)} init\`, which this folder needs`);
    await during(name, "init", terraform(dir, ["init", "-input=false", "-no-color"]));
    return work();
  });
}

/** Lends `work` a folder that only this user can read. It goes afterwards, and also if the command is interrupted. */
export async function inScratch<T>(prefix: string, work: (dir: string) => Promise<T>): Promise<T> {
  const dir = mkdtempSync(prefix);
  const remove = (): void => rmSync(dir, { recursive: true, force: true });
  process.on("exit", remove);
  return work(dir).finally(() => (process.off("exit", remove), remove()));
}

/** The state's file, where that can be read with no help from Terraform. */
function localStateFile({ dir, config }: Stack): string | undefined {
  const workspace = process.env.TF_WORKSPACE ?? readIfThere(join(dir, ".terraform/environment")).trim();
  const local = z.object({ path: z.string().default("terraform.tfstate") }).safeParse(config.terraform.backend?.local);
  return local.success && ["", "default"].includes(workspace) ? resolve(dir, local.data.path) : undefined;
}

export interface StoredState {
  /** Empty before the first deploy. */
  readonly text: string;
  readonly state: State;
}

function parsed(text: string): StoredState {
  return { text, state: text.trim() === "" ? { resources: [] } : parseState(text) };
}

/** Terraform empties a local file and then writes it again, so a deploy can be caught at that. */
async function readLocal(file: string): Promise<StoredState> {
  for (let tries = 1; tries < 5 && existsSync(file); tries++) {
    try {
      const text = readFileSync(file, "utf8");
      return { text, state: parseState(text) };
    } catch {
      await sleep(100);
    }
  }
  return parsed(readIfThere(file));
}

/** Takes no lock, so it works during a deploy. */
export async function readState(stack: Stack): Promise<StoredState> {
  const file = localStateFile(stack);
  if (file) return readLocal(file);
  return parsed(await initialised(stack, () => terraform(stack.dir, ["state", "pull", "-no-color"])));
}
