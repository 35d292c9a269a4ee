import { expect, onTestFinished, test } from "vitest";
import { alterRunner } from "../support/runner";
import { Driver } from "../../faults/lab/driver";
import { stepsOn } from "../../faults/lab/steps";

function withoutGuard(code) {
  const [before, guard, after] = code.split(/(function survivesStop\([^)]*\)\s*\{)/);
  expect(after).toBeDefined();
  return `${before}${guard}return true;${after}`;
}

test("with the quorum guard taken out, the observer sees a restart take the majority away", async () => {
  const driver = await Driver.before(1);
  onTestFinished(() => driver.project.remove());
  const fault = { fault: "the host reboots", victim: "server-3", seconds: 60 } as const;

  const { violations } = await driver.run(
    { seed: 1, story: "", step: stepsOn("server-1").cordoned, ...fault },
    (stackDir) => alterRunner(stackDir, withoutGuard),
  );

  expect(violations).toContain("majority: the restart of server-1 by first left 1 of 3 voters");
});
