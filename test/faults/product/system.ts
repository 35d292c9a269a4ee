import type { Runner } from "../model/runner";

declare const thisRunner: Runner;

/** The replaced modules' one way out to the model. `globalsFor` supplies it. */
export const runner = thisRunner;
