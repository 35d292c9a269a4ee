import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Cost, Costs } from "./cost";

const TSX = pathToFileURL(require.resolve("tsx")).href;

/** Runs a file of this folder that measures itself. A process of its own gives it a peak of its own, and cold code. */
export function measuredScript(file: string, args: readonly (string | number)[], cwd: string): Costs {
  const argv = ["--import", TSX, join(__dirname, file), ...args.map(String)];
  const output = execFileSync(process.execPath, argv, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  return JSON.parse(output) as Costs;
}

/** Runs Terraform under GNU time, which counts its providers and provisioners too. It must exit with 0. */
export function measuredTerraform(args: readonly string[], cwd: string): Cost {
  const report = join(cwd, "time.txt");
  const argv = ["--format=%e %U %S %M", `--output=${report}`, "terraform", ...args];
  execFileSync("/usr/bin/time", argv, { cwd, stdio: ["ignore", "ignore", "inherit"] });
  const [seconds = NaN, user = NaN, system = NaN, peakKiB = NaN] = readFileSync(report, "utf8").split(" ").map(Number);
  return { seconds, cpuSeconds: user + system, peakMiB: peakKiB / 1024 };
}
