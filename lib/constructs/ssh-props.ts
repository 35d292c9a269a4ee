/** How to log in to a host. */
export interface SshOptions {
  /**
   * Root, or a user with password-less `sudo`.
   * @default "root"
   */
  readonly user?: string;
  /** @default 22 */
  readonly port?: number;
  /**
   * The private key. `~` is your home folder, and a relative path starts at the project.
   * @default - the SSH agent's keys, then id_ed25519, id_ecdsa and id_rsa in ~/.ssh
   */
  readonly privateKeyFile?: string;
  /**
   * How long to wait, in seconds, for a host to accept the login. A new machine needs time to boot.
   * @default 120
   */
  readonly connectTimeoutSeconds?: number;
}
