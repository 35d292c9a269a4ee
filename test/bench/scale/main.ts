// Measures what a pool costs at two sizes. It needs Terraform, and no hosts.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { aptInstall } from "../../lab/cache";
import { run } from "../../lab/run";
import { prepareTools } from "../../lab/tools";
import type { Costs } from "./cost";
import { type Row, rowsOf, tableOf } from "./report";
import { throughTerraform } from "./terraform";

const SIZES = [50, 500] as const;

/** One run, in an empty folder. */
type Subject = (size: number, dir: string) => Costs;

const SUBJECTS: Readonly<Record<string, Subject>> = {
  literal: (size, dir) => throughTerraform("literal", size, dir),
  counted: (size, dir) => throughTerraform("counted", size, dir),
  separate: (size, dir) => throughTerraform("separate", size, dir),
  bare: (size, dir) => throughTerraform("bare", size, dir),
};

const USAGE = `Usage: npm run bench:scale -- [--runs COUNT] [--json FILE] [${Object.keys(SUBJECTS).join("|")}…]`;

function once(subject: string, size: number): Costs {
  console.error(`${subject}: ${size} agents`);
  const dir = mkdtempSync(join(tmpdir(), "k3s-scale-"));
  try {
    return SUBJECTS[subject]!(size, dir);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function bench(): Promise<void> {
  const { values: options, positionals } = parseArgs({
    options: { runs: { type: "string", default: "3" }, json: { type: "string" } },
    allowPositionals: true,
  });
  const runs = Number(options.runs);
  const subjects = positionals.length > 0 ? positionals : Object.keys(SUBJECTS);
  if (!Number.isInteger(runs) || runs < 1 || subjects.some((name) => !Object.hasOwn(SUBJECTS, name))) {
    throw new Error(USAGE);
  }
  await aptInstall(["time"]);
  Object.assign(process.env, await prepareTools());
  const [terraform] = (await run(["terraform", "version"])).split("\n");
  const machine = `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, ${terraform}`;
  console.log(`${machine}; the median (least–most) of ${runs} ${runs === 1 ? "run" : "runs"}`);
  console.log("Simulated: an apply's runners are empty programs.");

  // A whole run takes many minutes, so each subject is reported as it ends.
  const rows: Row[] = [];
  for (const subject of subjects) {
    const costs = Array.from({ length: runs }, () => [once(subject, SIZES[0]), once(subject, SIZES[1])] as const);
    const own = rowsOf(subject, costs);
    console.log(`\n${tableOf(own, SIZES)}\n`);
    rows.push(...own);
    if (options.json) {
      writeFileSync(options.json, `${JSON.stringify({ machine, runs, sizes: SIZES, rows }, undefined, 2)}\n`);
    }
  }
}

bench().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
