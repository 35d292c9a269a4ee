import { Failure, messageOf } from "../local/failure";
import { Hopeless } from "../local/wait";

/** The host did not answer or stopped answering. What was running on it may or may not have finished. */
export class ConnectionError extends Failure {}

/** The host is there, and turned the login down. A new machine does that until it is set up. */
export class LoginRefused extends ConnectionError {}

/** A jump host or a `ProxyCommand` failed, which says nothing about the host behind it. */
export class WayBlocked extends ConnectionError {}

/** Another machine than the known one answers at a node's address. */
export class HostKeyChanged extends Hopeless {
  /** The operator's known_hosts refuses the key, but by the project's own file it may be the same machine. */
  isDoubtful = false;
}

export const LOST = "the SSH connection was lost";

/** Reads something on this machine, where waiting would not mend a fault. */
export function locally<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Hopeless ? error : new Hopeless(messageOf(error));
  }
}
