import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

/** Rewrites the runner in a synthesized stack, until the next synth. */
export function alterRunner(stackDir: string, alter: (code: string) => string): void {
  const files = readdirSync(stackDir, { recursive: true, encoding: "utf8" });
  const file = join(
    stackDir,
    files.find((path) => basename(path) === "runner.cjs")!,
  );
  writeFileSync(file, alter(readFileSync(file, "utf8")));
}

/** Leaves the runner an empty program, so that an apply starts each runner and contacts no host. */
export function emptyRunner(stackDir: string): void {
  alterRunner(stackDir, () => "");
}
