// Deploys three servers and two agents in the lab, and times each measure from its process's start to its end.
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "../../lib/cli/output";
import { labProps, Project } from "../e2e/support/project";
import { startHosts } from "../lab";
import { type Measure, MEASURES } from "./measures";

const { values: options, positionals: filters } = parseArgs({
  options: { runs: { type: "string", default: "9" }, json: { type: "string" } },
  allowPositionals: true,
});

interface Timing {
  readonly name: string;
  readonly limit?: number;
  readonly median: number;
  /** In order of size. */
  readonly seconds: readonly number[];
}

/** The first run fills caches, and is not counted. */
async function time({ name, limit, run }: Measure, project: Project, runs: number): Promise<Timing> {
  await run(project);
  const seconds: number[] = [];
  while (seconds.length < runs) {
    const start = performance.now();
    await run(project);
    seconds.push(Math.round(performance.now() - start) / 1000);
  }
  seconds.sort((a, b) => a - b);
  return { name, limit, median: (seconds[(runs - 1) >> 1]! + seconds[runs >> 1]!) / 2, seconds };
}

async function bench(): Promise<void> {
  const runs = Number(options.runs);
  const measures = MEASURES.filter(({ name }) => filters.length === 0 || filters.some((word) => name.includes(word)));
  if (!Number.isInteger(runs) || runs < 1 || measures.length === 0) {
    throw new Error("Usage: npm run bench -- [--runs COUNT] [--json FILE] [PART OF A MEASURE'S NAME…]");
  }
  const project = new Project(labProps(await startHosts({ servers: 3, agents: 2 })));
  const timings: Timing[] = [];
  try {
    await project.deploy();
    for (const measure of measures) timings.push(await time(measure, project, runs));
  } finally {
    project.remove();
  }

  const k3s = `${project.props.version} (${process.env.LAB_RELEASES ? "real" : "the stand-in"})`;
  const machine = `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`;
  const rows = timings.map(({ name, median, seconds, limit }) => [
    name,
    ...[median, seconds[0], seconds.at(-1), limit].map((value) =>
      value === undefined ? "-" : `${value.toFixed(2)} s`,
    ),
  ]);
  console.log(`5 nodes of k3s ${k3s} on ${machine}; ${runs} runs each\n`);
  console.log(table([["MEASURE", "MEDIAN", "FASTEST", "SLOWEST", "LIMIT"], ...rows]));
  if (options.json) writeFileSync(options.json, `${JSON.stringify({ k3s, machine, timings }, undefined, 2)}\n`);
  const over = timings.filter(({ median, limit = Infinity }) => median > limit);
  if (over.length > 0) throw new Error(`Over its limit: ${over.map(({ name }) => name).join(", ")}`);
}

bench().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
