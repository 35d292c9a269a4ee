import { readdirSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { type Stack, STACK_FILE } from "./locate";

const SOURCE = /\.([cm]?[jt]s|ya?ml)$|^(cdktf|package|package-lock)\.json$/;
const NOT_SOURCE = /^\.|^(node_modules|cdktf\.out|dist)$|kubeconfig/;
/** Enough for any project, and a bound on the time in a huge repository. */
const MOST_FOLDERS = 500;

/** A source file of the project that was saved after the stack was synthesized. */
export function newerSource({ dir }: Stack, projectDir: string): string | undefined {
  const synthesized = statSync(join(dir, STACK_FILE)).mtimeMs;
  const folders = [projectDir];
  for (const [count, folder] of folders.entries()) {
    if (count >= MOST_FOLDERS) break;
    try {
      for (const entry of readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !NOT_SOURCE.test(name))) {
        const path = join(folder, entry.name);
        if (entry.isDirectory() && path !== dir) folders.push(path);
        else if (SOURCE.test(entry.name) && statSync(path).mtimeMs > synthesized) return relative(projectDir, path);
      }
    } catch {
      // The app cannot have read what this user cannot.
    }
  }
  return undefined;
}
