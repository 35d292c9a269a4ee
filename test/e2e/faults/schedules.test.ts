import { afterAll, expect, test } from "vitest";
import { Driver } from "../../faults/lab/driver";
import { LAP, scheduleOf } from "../../faults/lab/schedule";
import { setting } from "../../faults/settings";

const first = setting("FAULTS_SEED", 0);
const schedules = Array.from({ length: setting("FAULTS_COUNT", LAP) }, (_, i) => scheduleOf(first + i));

let driver: Driver | undefined;
afterAll(() => driver?.project.remove());

for (const schedule of schedules) {
  const { seed, story, step, fault } = schedule;

  test(`seed ${seed}, ${story}: ${fault} at ${step.host}, ${step.name}`, async ({ onTestFailed }) => {
    // The next schedule gets a new cluster.
    onTestFailed(() => void (driver?.project.remove(), (driver = undefined)));
    driver ??= await Driver.before(seed);

    const { violations, stopped, transcript } = await driver.run(schedule);

    expect(violations, violations.length > 0 ? transcript.slice(-8000) : "").toEqual([]);
    if (fault === "a second deploy starts") expect(stopped).toEqual([...new Set(stopped)]);
  });
}
