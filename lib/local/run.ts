import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { SCRATCH_DIR } from "../spec/input";

// Terraform starts each runner itself, so the runners of one apply know each other by their parent process.

function attempt(read: () => string): string | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function ps(field: string): string | undefined {
  const options = { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] } satisfies Parameters<
    typeof execFileSync
  >[2];
  return attempt(() => execFileSync("ps", ["-o", `${field}=`, "-p", String(process.ppid)], options).trim());
}

let cachedId: string | undefined;
let ownerPid = process.ppid;

/** Makes this process a run of its own. Two commands from one shell have the same parent, and must exclude each other. */
export function runAsCommand(): void {
  cachedId = randomBytes(8).toString("hex");
  ownerPid = process.pid;
}

/** Names this Terraform process. Its start time keeps a reused process id from passing for it. */
export function runId(): string {
  if (cachedId === undefined) {
    const started =
      attempt(() => readFileSync(`/proc/${process.ppid}/stat`, "utf8").replace(/.*\) /s, "").split(" ")[19]!) ??
      ps("lstart");
    cachedId = createHash("sha256")
      .update(`${hostname()} ${process.ppid} ${started} ${process.cwd()}`)
      .digest("hex")
      .slice(0, 16);
  }
  return cachedId;
}

/** Who is deploying, for another operator to read. */
export function runOwner(): string {
  return `${process.env.USER ?? process.env.USERNAME ?? "someone"} on ${hostname()}, process ${ownerPid}`;
}

/** The program that started this runner: terraform or tofu, wherever it is. */
export function terraformProgram(): string {
  return (
    attempt(() => readlinkSync(`/proc/${process.ppid}/exe`)) ??
    ps("comm") ??
    process.env.TERRAFORM_BINARY_NAME ??
    "terraform"
  );
}

/** Terraform's arguments, where this system shows them. */
export function terraformArguments(): string[] {
  const words = (text = ""): string[] => text.split(/[\s"']+/).filter(Boolean);
  const argv = attempt(() => readFileSync(`/proc/${process.ppid}/cmdline`, "utf8"))?.split("\0") ?? words(ps("args"));
  const { TF_CLI_ARGS, TF_CLI_ARGS_apply, TF_CLI_ARGS_destroy } = process.env;
  return [...argv.slice(1), ...[TF_CLI_ARGS, TF_CLI_ARGS_apply, TF_CLI_ARGS_destroy].flatMap((text) => words(text))];
}

/** Writes a private file in the stack's scratch folder. */
export function writeScratch(name: string, content: string): void {
  mkdirSync(SCRATCH_DIR, { recursive: true, mode: 0o700 });
  writeFileSync(join(SCRATCH_DIR, ".gitignore"), "*\n");
  writeFileSync(join(SCRATCH_DIR, name), content, { mode: 0o600 });
}

function scratchFiles(): string[] {
  return attempt(() => readdirSync(SCRATCH_DIR).join("/"))?.split("/") ?? [];
}

/** Leaves a note that only the runners of this Terraform process can see. */
export function leaveNote(topic: string, item: string): void {
  const prefix = `note.${runId()}.`;
  for (const stale of scratchFiles().filter((file) => file.startsWith("note.") && !file.startsWith(prefix))) {
    rmSync(join(SCRATCH_DIR, stale), { force: true });
  }
  writeScratch(`${prefix}${topic}.${item}`, "");
}

export function notesOn(topic: string): string[] {
  const prefix = `note.${runId()}.${topic}.`;
  return scratchFiles().flatMap((file) => (file.startsWith(prefix) ? [file.slice(prefix.length)] : []));
}
