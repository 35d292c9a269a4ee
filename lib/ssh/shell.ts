import { randomBytes } from "node:crypto";
import type { Client, ClientChannel } from "ssh2";
import { Failure } from "../local/failure";
import { Hopeless } from "../local/wait";
import { ConnectionError } from "./connect";
import { quote, type Script, sh } from "./quote";

export interface Result {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs a command as root. It holds nothing that a login shell other than a POSIX one would read differently. */
export function asRoot(command: string): string {
  return `sh -c ${quote(`if [ "$(id -u)" = 0 ]; then exec ${command}; else exec sudo -n ${command}; fi`)}`;
}

export function openChannel(client: Client, command: string): Promise<ClientChannel> {
  return new Promise<ClientChannel>((resolve, reject) => {
    client.exec(command, (error, channel) => (error ? reject(error) : resolve(channel)));
  }).catch((error: Error) => {
    throw new ConnectionError(`the host did not start a command: ${error.message}`);
  });
}

/** A root shell that stays open and runs one script after another, each in one round trip and on no command line. */
export class Shell {
  isOpen = true;
  private stdout = "";
  private stderr = "";
  private onChange?: () => void;

  private constructor(private readonly channel: ClientChannel) {
    channel.setEncoding("utf8").on("data", (text: string) => this.changed(() => (this.stdout += text)));
    channel.stderr.setEncoding("utf8").on("data", (text: string) => this.changed(() => (this.stderr += text)));
    channel.on("error", () => channel.destroy());
    channel.on("close", () => this.changed(() => (this.isOpen = false)));
  }

  static async open(client: Client): Promise<Shell> {
    const shell = new Shell(await openChannel(client, asRoot("sh")));
    shell.channel.write(
      'export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin" LC_ALL=C; umask 022; cd /\n',
    );
    return shell;
  }

  /** The script stops at its first failing command. Marks around its output keep a profile's greeting out. */
  run(script: Script, seconds: number): Promise<Result> {
    const mark = randomBytes(8).toString("hex");
    const [begin, end] = [`${mark}<`, `${mark}>`];
    const between = (text: string): string => text.slice(text.indexOf(begin) + begin.length, text.lastIndexOf(end));
    this.stdout = this.stderr = "";

    return new Promise<Result>((resolve, reject) => {
      const timer = setTimeout(() => {
        this.isOpen = false;
        this.channel.close();
        reject(new Failure(`a command on the host did not end within ${seconds} s`));
      }, seconds * 1000);
      this.onChange = (): void => {
        const code = new RegExp(`${end}(\\d+)\\n`).exec(this.stdout)?.[1];
        if (code !== undefined && this.stderr.includes(end)) {
          resolve({ code: Number(code), stdout: between(this.stdout), stderr: between(this.stderr) });
        } else if (!this.isOpen) {
          reject(this.stdout.includes(begin) ? new ConnectionError("the SSH connection was lost") : this.whyNoShell());
        } else return;
        clearTimeout(timer);
      };
      // The braces make the shell read the whole script before it runs any, so a lost connection cannot cut it short.
      this.channel.write(
        sh`{ printf %s ${begin}; printf %s ${begin} >&2
          (set -eu
          ${script}
          ) </dev/null
          printf '%s%s\n' ${end} $?; printf %s ${end} >&2; }`.text + "\n",
      );
    });
  }

  private changed(update: () => unknown): void {
    update();
    this.onChange?.();
  }

  private whyNoShell(): Error {
    const said = (this.stderr.trim() || this.stdout.trim()).split("\n").at(-1)!;
    if (/sudo/.test(said)) {
      return new Hopeless(
        `the SSH user cannot become root (${said}). Log in as root, or give the user password-less sudo.`,
      );
    }
    return new ConnectionError(said === "" ? "the SSH connection was lost" : `the host gave no shell: ${said}`);
  }
}
