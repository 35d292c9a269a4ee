import { expect, test } from "vitest";
import { parseStatus } from "../../lib/k3s/service";

test.each([
  ["1000.250000000", 1_000_250],
  ["1000.%N", 1_000_999],
  ["1000.", 1_000_999],
])("a clock that says %s never dates a start too early", (now, nowMs) => {
  expect(parseStatus(`Process=boot/7/4000\nUptime=50.00\nNow=${now}\n`)).toMatchObject({ nowMs, ageMs: 10_000 });
});
