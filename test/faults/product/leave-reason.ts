import type * as real from "../../../lib/operations/leave-reason";
import { runner } from "./system";

export * from "../../../lib/operations/leave-reason";

export const readWanted: typeof real.readWanted = () => runner.deploy.wanted;
