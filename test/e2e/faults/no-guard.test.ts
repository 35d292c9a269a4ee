import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Driver } from "../../faults/lab/driver";
import { stepsOn } from "../../faults/lab/steps";

function takeGuardOut(stackDir) {
  const file = join(
    stackDir,
    readdirSync(stackDir, { recursive: true }).find((path) => path.endsWith("runner.cjs")),
  );
  const [before, guard, after] = readFileSync(file, "utf8").split(/(function survivesStop\([^)]*\)\s*\{)/);
  expect(after).toBeDefined();
  writeFileSync(file, `${before}${guard}return true;${after}`);
}

test("with the quorum guard taken out, the observer sees a restart take the majority away", async () => {
  const driver = await Driver.before(1);
  onTestFinished(() => driver.project.remove());
  const fault = { fault: "the host reboots", victim: "server-3", seconds: 60 } as const;

  const { violations } = await driver.run(
    { seed: 1, story: "", step: stepsOn("server-1").cordoned, ...fault },
    takeGuardOut,
  );

  expect(violations).toContain("majority: the restart of server-1 by first left 1 of 3 voters");
});
