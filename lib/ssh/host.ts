import type { Duplex, Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Clock } from "../local/clock";
import type { Downloads } from "../local/download";
import { Failure, indent } from "../local/errors";
import type { Log } from "../local/log";
import type { Waiter } from "../local/wait";
import type { Access } from "../spec/cluster";
import { type Channel, type Connection, NoSession } from "./channel";
import { readPassword } from "./credentials";
import { ConnectionError, failLocally, locally } from "./errors";
import { IdleShells } from "./idle-shells";
import { Link, type LinkSetup } from "./link";
import { type Script, sh } from "./quote";
import { reach, STILL_STARTING } from "./reach";
import { startAsRoot, SudoRefused } from "./root";
import { type Hop, routeTo } from "./route";
import { type Result, ROOT_SHELL, Shell } from "./shell";
import { receive, send } from "./transfer";
import { openTunnel } from "./tunnel";

const COMMAND_SECONDS = 60;
const SESSION_WAIT_MS = 60_000;

/** Where a node's `host` leads after ~/.ssh/config is applied. */
export interface Route {
  /** The real name or address behind an alias. */
  readonly hostName: string;
  readonly port: number;
  readonly user: string;
  /** False behind a bastion, `ProxyJump` or `ProxyCommand`. */
  readonly isDirect: boolean;
}

/** What the hosts of one action have in common. */
export interface SharedByHosts extends LinkSetup, Waiter {
  readonly downloads: Downloads;
}

/** A machine on which scripts run as root. It connects when first used, and again after a loss. */
export class Host {
  readonly log: Log;
  readonly clock: Clock;
  readonly downloads: Downloads;
  /** Whether sshd has forbidden forwarding, so that each tunnel takes one of its few sessions. */
  relaysTunnels = false;
  private resolved?: Promise<Hop>;
  private link?: Link;
  private readonly idle = new IdleShells();
  /** A wrong password is not given twice, since that can lock the account. */
  private sudoRefusal?: SudoRefused;

  constructor(
    readonly access: Access,
    private readonly shared: SharedByHosts,
  ) {
    ({ log: this.log, clock: this.clock, downloads: this.downloads } = shared);
  }

  get name(): string {
    return this.access.name;
  }

  /** This does not connect to the host. */
  async route(): Promise<Route> {
    const { alias, hostName, port, user, via, proxyCommand } = await this.hop();
    return {
      hostName: hostName === alias.toLowerCase() ? alias : hostName,
      port,
      user,
      isDirect: !via && !proxyCommand,
    };
  }

  /** Waits until a script can run, and until a new machine has finished setting itself up. */
  reach(seconds: number = this.access.ssh.connectTimeoutSeconds ?? 120): Promise<void> {
    return reach(this, seconds, STILL_STARTING);
  }

  /** Waits until a script can run. */
  answers(seconds: number): Promise<void> {
    return reach(this, seconds, sh`:`);
  }

  /** Runs a script and returns its result, whatever its exit code. */
  async attempt(script: Script, seconds: number = COMMAND_SECONDS): Promise<Result> {
    const shell = await this.withSession(async (connection) => {
      return (
        (await this.idle.take(connection)) ?? new Shell(connection, await this.startAsRoot(connection, ROOT_SHELL))
      );
    });
    const result = await shell.run(script, seconds);
    this.idle.put(shell);
    return result;
  }

  /** Runs a script and returns what it printed. */
  async run(script: Script, seconds?: number): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(script, seconds);
    if (code !== 0) {
      throw new Failure(`a command on the host failed with exit code ${code}:\n${indent(stderr || stdout)}`);
    }
    return stdout;
  }

  async upload(path: string, content: Buffer | Readable): Promise<void> {
    if (!Buffer.isBuffer(content)) content.on("error", () => undefined);
    await send(await this.stream(sh`exec dd of=${path} bs=65536`), content, `the upload to ${path}`);
  }

  /** A file's content. If the download fails, the stream emits the error. */
  async download(path: string): Promise<Readable> {
    return receive(await this.stream(sh`exec cat ${path}`), `the download of ${path}`);
  }

  async tunnel(address: string, port: number): Promise<Duplex> {
    const onRelay = (): void => void (this.relaysTunnels = true);
    return this.withSession((connection) => openTunnel(connection, address, port, onRelay), true);
  }

  close(): void {
    this.link?.close();
  }

  private hop(): Promise<Hop> {
    return (this.resolved ??= routeTo(this.access, this.log, this.shared.projectDir).catch(failLocally));
  }

  private stream(script: Script): Promise<Channel> {
    return this.withSession((connection) => this.startAsRoot(connection, script), true);
  }

  /** Waits for a free session if sshd's `MaxSessions` is reached. With `closesIdleShell`, it frees one if it can. */
  private async withSession<T>(open: (connection: Connection) => Promise<T>, closesIdleShell = false): Promise<T> {
    if (this.access.paused) throw new ConnectionError("it is paused, so it is not contacted");
    const connection = await (this.link ??= new Link(this.hop(), this.shared)).open();
    const deadline = Date.now() + SESSION_WAIT_MS;
    for (;;) {
      try {
        return await open(connection);
      } catch (error) {
        if (!(error instanceof NoSession) || Date.now() > deadline) throw error;
        if (closesIdleShell) this.idle.closeOne();
        await sleep(200);
      }
    }
  }

  private async startAsRoot(connection: Connection, script: Script): Promise<Channel> {
    if (this.sudoRefusal) throw this.sudoRefusal;
    const prop = this.access.ssh.sudoPassword === undefined ? "password" : "sudoPassword";
    const secret = (await this.hop()).user === "root" ? undefined : this.access.ssh[prop];
    const password = secret === undefined ? undefined : locally(() => readPassword(secret, this.shared, `ssh.${prop}`));
    return startAsRoot(connection, script, password).catch((error: unknown) => {
      if (error instanceof SudoRefused) this.sudoRefusal = error;
      throw error;
    });
  }
}
