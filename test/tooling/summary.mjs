// Prints the counts of a Vitest JSON report. A test that did not run, and a file that did not load, count as failed.
import { readFileSync } from "node:fs";

const { testResults } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const statuses = testResults.flatMap(({ assertionResults }) =>
  assertionResults.length === 0 ? ["failed"] : assertionResults.map(({ status }) => status),
);
const passed = statuses.filter((status) => status === "passed").length;
console.log(`${passed} passed, ${statuses.length - passed} failed`);
process.exitCode = passed > 0 && passed === statuses.length ? 0 : 1;
