import type { Secret } from "../spec/secret";
import { Failure } from "./failure";
import { keepSecret } from "./log";
import { readText, resolvePath } from "./project";

function lookUp(secret: Secret, projectDir: string, prop: string): { value: string; source: string } {
  if (typeof secret === "string") return { value: secret, source: "its value" };
  if ("env" in secret) {
    const value = process.env[secret.env];
    if (value === undefined) throw new Failure(`${prop}: the environment variable ${secret.env} is not set.`);
    return { value, source: `the environment variable ${secret.env}` };
  }
  const path = resolvePath(projectDir, secret.file);
  return { value: readText(path, prop), source: path };
}

/** The value of the prop `prop`, without the blank lines that editors and `echo` leave around it. It is kept out of the log. */
export function readSecret(secret: Secret, projectDir: string, prop: string): string {
  const { value, source } = lookUp(secret, projectDir, prop);
  const bare = value.replace(/^\s*\n|\r?\n\s*$/g, "");
  if (bare.trim() === "") throw new Failure(`${prop}: ${source} is empty.`);
  if (bare.includes("\0")) throw new Failure(`${prop}: ${source} holds a NUL byte. Save it as UTF-8.`);
  keepSecret(bare);
  return bare;
}
