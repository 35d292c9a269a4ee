import type { Runner } from "../model/runner";

// The files of this folder, but for load.ts, are bundled with the product. This is their one way out to the model.

/** The runner whose code is running. `loadProduct` supplies it. */
declare const currentRunner: () => Runner;

export const runner = (): Runner => currentRunner();
