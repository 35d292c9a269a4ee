import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../local/failure";
import { waitFor } from "../../local/wait";
import type { Fleet } from "../fleet";
import type { Rollout } from "./events";
import { readHistory } from "./read";

const POLL_MS = 500;
/** A server that has just booted gets the lock back with the next heartbeat, and until then its rollout looks killed. */
const DOUBT_MS = 10_000;

/** Reports a rollout over and over until it has ended, and returns its end. `seconds` is how long all servers may be silent. */
export async function follow(
  fleet: Fleet,
  rollout: Rollout,
  seconds: number,
  report: (rollout: Rollout) => void,
): Promise<Rollout> {
  let [now, aliveAt] = [rollout, Date.now()];
  while (now.endedAt === undefined || (now.result === "killed" && now !== rollout && Date.now() - aliveAt < DOUBT_MS)) {
    if (now.result !== "killed") {
      aliveAt = Date.now();
      report(now);
    }
    await sleep(POLL_MS);
    const fault = await waitFor({ subject: fleet.id, seconds, everyMs: 1000 }, async () => {
      const [found] = (await readHistory(fleet, { only: rollout.id, graceMs: 1000 })).rollouts;
      if (found) now = found;
      else aliveAt = Date.now();
      return found ? undefined : "no server that has its history answers";
    });
    if (fault !== undefined) throw new Failure(`The rollout's result is not known: for ${seconds} s, ${fault}.`);
  }
  return now;
}
