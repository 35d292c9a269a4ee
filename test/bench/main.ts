// Runs the product and its baselines in turn, and prints the medians.
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { table } from "../../lib/cli/output";
import { runBaselines } from "./baselines";
import { runClients } from "./clients";
import { runPool } from "./pool";
import { runProduct } from "./product";
import { Samples } from "./samples";
import { judge } from "./targets";
import { runWorkloads } from "./workloads";

const SIDES = new Map([
  ["baselines", runBaselines],
  ["product", runProduct],
  ["clients", runClients],
  ["workloads", runWorkloads],
  ["pool", runPool],
]);

async function bench(): Promise<void> {
  const { values: options, positionals } = parseArgs({
    options: { runs: { type: "string", default: "3" }, json: { type: "string" } },
    allowPositionals: true,
  });
  const isReal = Boolean(process.env.LAB_RELEASES);
  const runs = Number(options.runs);
  const sides = positionals.length > 0 ? positionals : [...SIDES.keys()].filter((side) => isReal || side !== "clients");
  if (!Number.isInteger(runs) || runs < 1 || !sides.every((side) => SIDES.has(side))) {
    throw new Error(`Usage: npm run bench -- [--runs COUNT] [--json FILE] [${[...SIDES.keys()].join(" | ")}]…`);
  }
  // Node reads that file at each of its starts, and nothing in the lab needs it.
  delete process.env.NODE_EXTRA_CA_CERTS;
  const samples = new Samples();
  for (let i = 0; i < runs; i++) for (const side of sides) await SIDES.get(side)!(samples);

  const k3s = isReal ? "real k3s" : "the stand-in";
  const machine = `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`;
  const targets = judge(samples.figures);
  const rows = targets.map(({ measure, baselines, value, limit, holds }) => [
    baselines ? `${measure} ÷ ${baselines.length > 1 ? "the floor" : baselines[0]}` : measure,
    value.toFixed(2),
    String(limit),
    holds ? "holds" : "missed",
  ]);
  console.log(`With ${k3s}, on ${machine}\n\n${samples.table()}\n`);
  console.log(table([["TARGET", "MEASURED", "AT MOST", ""], ...rows]));
  const json = `${JSON.stringify({ k3s, machine, figures: samples.figures, targets, notes: samples.notes })}\n`;
  if (options.json) writeFileSync(options.json, json);
  else console.log(`\n${json}`);
}

bench().catch((error: Error) => {
  console.error(error.stack);
  process.exitCode = 1;
});
