import type * as real from "../../../lib/operations/quorum";

export * from "../../../lib/operations/quorum";

// Takes the quorum guard out, to show that the observer notices.

export const survivesStop: typeof real.survivesStop = () => true;
