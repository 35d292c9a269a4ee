import type { Connection } from "./channel";
import type { Shell } from "./shell";

/** A new root shell takes about this long, and far more of the host's CPU than most scripts do. */
const WAIT_MS = 80;

/** A host's root shells between two scripts. */
export class IdleShells {
  private shells: Shell[] = [];
  private readonly waiting: ((shell?: Shell) => void)[] = [];
  private hasHadOne = false;

  /** An idle shell on this connection, or one that becomes idle in a moment. */
  async take(connection: Connection): Promise<Shell | undefined> {
    const fits = (shell?: Shell): boolean => shell?.isOpen === true && shell.connection === connection;
    this.shells = this.shells.filter(fits);
    const shell = this.shells.pop() ?? (this.hasHadOne ? await this.next() : undefined);
    return fits(shell) ? shell : undefined;
  }

  put(shell: Shell): void {
    this.hasHadOne = true;
    const next = this.waiting.shift();
    if (next) next(shell);
    else this.shells.push(shell);
  }

  /** Frees one of sshd's sessions, if a shell is idle. */
  closeOne(): void {
    this.shells.pop()?.close();
  }

  private next(): Promise<Shell | undefined> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.waiting.splice(this.waiting.indexOf(give), 1)[0]!(), WAIT_MS);
      const give = (shell?: Shell): void => {
        clearTimeout(timer);
        resolve(shell);
      };
      this.waiting.push(give);
    });
  }
}
