import { createHash } from "node:crypto";
import { join } from "node:path";
import { PARTS_DIR } from "./paths";

/** Each release's `k3s` executable passes its version as the first argument. */
export const RELEASE = process.argv[2] ?? "";
export const RELEASE_HASH = createHash("sha256").update(RELEASE).digest("hex");
export const COMMIT = RELEASE_HASH.slice(0, 8);

export const kubernetesProgram = (name: string): string => join(PARTS_DIR, RELEASE, name);
