import { afterEach, expect, test, vi } from "vitest";
import { Lock } from "../../lib/operations/lock";

afterEach(() => void vi.useRealTimers());

test("a release waits for a heartbeat that is on its way, which would take the lock again", async () => {
  vi.useFakeTimers();
  const arrived = [];
  let delayMs = 0;
  const host = {
    async run() {
      if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
      arrived.push("claim");
      return "";
    },
    attempt: async () => arrived.push("release"),
  };
  const lock = await Lock.forRollout({ id: "prod", servers: [{ name: "cp-1" }], host: () => host });
  delayMs = 500;
  await vi.advanceTimersByTimeAsync(4100);

  await Promise.all([lock.release(), vi.advanceTimersByTimeAsync(1000)]);

  expect(arrived).toEqual(["claim", "claim", "release"]);
});
