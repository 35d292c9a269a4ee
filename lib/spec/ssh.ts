import { z } from "zod";
import type { IsToken, Path, Problem } from "./problems";
import { path, seconds } from "./scalars";

export const sshSchema = z.strictObject({
  user: z.string().regex(/^\S+$/, "must be a user name").optional(),
  port: z.int().min(1, "must be a port from 1 to 65535").max(65_535, "must be a port from 1 to 65535").optional(),
  privateKeyFile: path.optional(),
  connectTimeoutSeconds: seconds.optional(),
});

export type Ssh = z.output<typeof sshSchema>;

/** A later layer's field wins. */
export function mergeSsh(earlier: Ssh | undefined, later: Ssh | undefined): Ssh {
  return { ...earlier, ...later };
}

/** Equal for two nodes only if they would reach the same sshd. */
export function endpointOf(host: string, ssh: Ssh): string {
  return `${String(host).toLowerCase()} ${ssh.port ?? 22}`;
}

/** The faults of one layer's `ssh` that its schema cannot tell. */
export function sshProblems(at: Path, ssh: Ssh | undefined, isToken?: IsToken): Problem[] {
  return isToken?.(ssh) ? [{ path: at, message: "must be written out", hideValue: true }] : [];
}
