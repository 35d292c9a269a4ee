import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf } from "./failure";
import { stopIfInterruptible } from "./interrupt";
import { log } from "./log";

export interface Wait {
  /** The node or cluster that the log lines are about. */
  readonly subject: string;
  readonly seconds: number;
  /** What is missing until the probe first returns. */
  readonly atFirst?: string;
  /** @default 200 */
  readonly everyMs?: number;
}

/** Thrown by a probe that has seen that waiting cannot help. */
export class Hopeless extends Failure {}

const QUIET_MS = 2_000;
const REPEAT_MS = 10_000;

/**
 * Asks `probe` what is still missing until it says nothing, and logs that meanwhile. An error counts as something
 * missing. Returns what was missing when the time ran out, or nothing on success.
 */
export async function waitFor(
  { subject, seconds, atFirst = "a check is under way", everyMs = 200 }: Wait,
  probe: () => Promise<string | undefined>,
): Promise<string | undefined> {
  const start = Date.now();
  let missing: string | undefined = atFirst;
  let said = { text: "", at: start };
  const ticker = setInterval(() => {
    if (missing === undefined || Date.now() - said.at < (missing === said.text ? REPEAT_MS : QUIET_MS)) return;
    said = { text: missing, at: Date.now() };
    log(subject, `waiting: ${missing.split("\n")[0]} (${Math.round((Date.now() - start) / 1000)} s)`);
  }, 500);
  try {
    for (;;) {
      missing = await probe().catch((error: unknown) => {
        if (error instanceof Hopeless) throw error;
        return messageOf(error);
      });
      if (missing === undefined || Date.now() - start >= seconds * 1000) return missing;
      stopIfInterruptible();
      await sleep(everyMs);
    }
  } finally {
    clearInterval(ticker);
  }
}

/** Logs now and then that work with a limit of its own is still going on. */
export async function during<T>(subject: string, what: string, work: Promise<T>): Promise<T> {
  const start = Date.now();
  const ticker = setInterval(
    () => log(subject, `waiting for ${what} (${Math.round((Date.now() - start) / 1000)} s)`),
    REPEAT_MS,
  );
  return work.finally(() => clearInterval(ticker));
}

/** Tries again for a short while, for a call that can meet a server in mid-restart. */
export async function persist<T>(subject: string, what: string, attempt: () => Promise<T>): Promise<T> {
  let result: T;
  const fault = await waitFor({ subject, seconds: 60, atFirst: `trying to ${what}`, everyMs: 500 }, async () => {
    result = await attempt();
    return undefined;
  });
  if (fault !== undefined) throw new Failure(`${subject}: could not ${what}: ${fault}`);
  return result!;
}
