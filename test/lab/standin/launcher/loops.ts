import { setTimeout as sleep } from "node:timers/promises";
import { log, messageOf } from "./log";

const LOG_INTERVAL_MS = 5000;

/** Tries until it works, with no limit, as k3s does. Says why every few seconds. */
export async function retry<T>(label: string, attempt: () => Promise<T>, intervalMs = 200): Promise<T> {
  let loggedAt = 0;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() - loggedAt > LOG_INTERVAL_MS) {
        loggedAt = Date.now();
        log.info(`${label}: ${messageOf(error)}`);
      }
    }
    await sleep(intervalMs);
  }
}

/** Repeats `work` in the background for the life of the process. */
export function repeat(label: string, intervalMs: number, work: () => Promise<void>): void {
  void work()
    .catch((error) => log.warn(`${label}: ${messageOf(error)}`))
    .finally(() => setTimeout(() => repeat(label, intervalMs, work), intervalMs));
}
