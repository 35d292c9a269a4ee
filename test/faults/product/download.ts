import type * as real from "../../../lib/local/download";
import { Failure } from "../../../lib/local/failure";

export * from "../../../lib/local/download";

const offline = (): Promise<never> => Promise.reject(new Failure("this machine is offline"));

export const download: typeof real.download = offline;
export const downloadVerified: typeof real.downloadVerified = offline;
