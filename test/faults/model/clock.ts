import { setImmediate } from "node:timers/promises";
import type { Work } from "../shell/shell";

/** A process of the product. Nothing is delivered to one that has ended, so its code stops where it stands. */
export interface Owner {
  readonly isAlive: boolean;
}

interface Event {
  readonly at: number;
  readonly order: number;
  readonly owner?: Owner;
  act?: () => void;
}

export type Cancel = () => void;

const isBefore = (a: Event, b: Event): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time, in milliseconds. One event runs at a time, along with all the promises that it settles. */
export class Clock {
  private readonly heap: Event[] = [];
  private count = 0;

  constructor(public now: number) {}

  after(ms: number, act: () => void, owner?: Owner): Cancel {
    const { heap } = this;
    const event: Event = { at: this.now + ms, order: this.count++, owner, act };
    let i = heap.length;
    for (; i > 0 && isBefore(event, heap[(i - 1) >> 1]!); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1]!;
    heap[i] = event;
    return () => (event.act = undefined);
  }

  /** Starts work now. */
  spawn<T>(work: Work<T>, onEnd?: (result: T) => void): Cancel {
    let isCancelled = false;
    const resume = (): void => {
      if (isCancelled) return;
      const { done, value } = work.next();
      if (!done) this.after(value, resume);
      else if (!isCancelled) onEnd?.(value);
    };
    this.after(0, resume);
    return () => (isCancelled = true);
  }

  /** Lets time pass until `isDone`, or for `limitMs` at most. */
  async run(limitMs: number, isDone: () => boolean = () => false): Promise<void> {
    const end = this.now + limitMs;
    while (!isDone()) {
      if ((this.heap[0]?.at ?? Infinity) > end) return void (this.now = end);
      const { at, act, owner } = this.takeFirst();
      if (!act || owner?.isAlive === false) continue;
      this.now = at;
      act();
      if (owner) await setImmediate();
    }
  }

  private takeFirst(): Event {
    const { heap } = this;
    const [first, last] = [heap[0]!, heap.pop()!];
    let i = 0;
    for (let child = 1; child < heap.length; i = child, child = 2 * i + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (isBefore(last, heap[child]!)) break;
      heap[i] = heap[child]!;
    }
    if (heap.length > 0) heap[i] = last;
    return first;
  }
}
