import { AsyncLocalStorage } from "node:async_hooks";
import { Failure } from "./failure";

// A command that changes hosts takes Ctrl-C as a request, and stops at the next point where that is safe.

export class Interrupted extends Failure {}

export function wasInterrupted(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(wasInterrupted);
  return error instanceof Interrupted || (error instanceof Error && wasInterrupted(error.cause));
}

let isAsked = false;
const safeToStop = new AsyncLocalStorage<true>();

export function askToStop(): void {
  isAsked = true;
}

export function isAskedToStop(): boolean {
  return isAsked;
}

/** Marks a point at which it is safe to stop. */
export function stopIfAsked(): void {
  if (isAsked) throw new Interrupted("it was interrupted");
}

/** Runs work whose waits may all be cut short. */
export function interruptible<T>(work: () => Promise<T>): Promise<T> {
  return safeToStop.run(true, work);
}

export function stopIfInterruptible(): void {
  if (safeToStop.getStore()) stopIfAsked();
}
