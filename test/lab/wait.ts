import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `check` holds. `what` completes the sentence "Waited 60 s for …". */
export async function waitFor(what: string, check: () => Promise<boolean> | boolean, seconds = 60): Promise<void> {
  const deadline = Date.now() + seconds * 1000;
  while (!(await check())) {
    if (Date.now() > deadline) throw new Error(`Waited ${seconds} s for ${what}.`);
    await sleep(100);
  }
}
