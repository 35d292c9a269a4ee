import type { Duplex } from "node:stream";
import type { Clock } from "../../../lib/local/clock";
import { Failure, indent } from "../../../lib/local/errors";
import type { Log } from "../../../lib/local/log";
import type { Waiter } from "../../../lib/local/wait";
import type { Access } from "../../../lib/spec/cluster";
import { ConnectionError } from "../../../lib/ssh/errors";
import type * as real from "../../../lib/ssh/host";
import { type Script, sh } from "../../../lib/ssh/quote";
import { reach, STILL_STARTING } from "../../../lib/ssh/reach";
import type { Result } from "../../../lib/ssh/shell";
import type { Connection, Outcome } from "../model/connection";
import type { Runner } from "../model/runner";

const offline = (): Promise<never> => Promise.reject(new Failure("this machine is offline"));

/** With one mark in place of the random one that `gather` puts between its outputs, each script is parsed only once. */
const RANDOM_MARK = /(?<=printf '%s%s%s' '?)[0-9a-f]{16}/;
const MARK = "6d61726b6d61726b";

export function valueOf<T>(outcome: Outcome<T>): T {
  if ("value" in outcome) return outcome.value;
  throw "lost" in outcome ? new ConnectionError(outcome.lost) : new Failure(outcome.fault);
}

export function connectionOf(host: real.Host): Connection {
  return (host as unknown as ModelHost).connection;
}

export class ModelHost implements Pick<real.Host, keyof real.Host> {
  readonly connection: Connection;

  readonly relaysTunnels = false;
  readonly log: Log;
  readonly clock: Clock;
  readonly downloads = { small: offline, checksumOf: offline, verified: offline };

  constructor(
    readonly access: Access,
    runner: Runner,
    { log, clock }: Waiter,
  ) {
    this.log = log;
    this.clock = clock;
    this.connection = runner.connect(access.host);
  }

  get name(): string {
    return this.access.name;
  }

  route(): Promise<real.Route> {
    return Promise.resolve({ hostName: this.access.host, port: 22, user: "root", isDirect: true });
  }

  reach(seconds: number = this.access.ssh.connectTimeoutSeconds ?? 120): Promise<void> {
    return reach(this as unknown as real.Host, seconds, STILL_STARTING);
  }

  answers(seconds: number): Promise<void> {
    return reach(this as unknown as real.Host, seconds, sh`:`);
  }

  async attempt({ text }: Script, seconds = 60): Promise<Result> {
    const mark = RANDOM_MARK.exec(text)?.[0] ?? MARK;
    const result = valueOf(await this.connection.script(text.replaceAll(mark, MARK), seconds));
    return { ...result, stdout: result.stdout.replaceAll(MARK, mark) };
  }

  async run(script: Script, seconds?: number): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(script, seconds);
    if (code === 0) return stdout;
    throw new Failure(`a command on the host failed with exit code ${code}:\n${indent(stderr || stdout)}`);
  }

  async upload(path: string, content: Parameters<real.Host["upload"]>[1]): Promise<void> {
    const text = Buffer.isBuffer(content) ? content.toString() : (content.read() as string);
    await this.run(sh`printf %s ${text} > ${path}`);
  }

  async download(path: string): ReturnType<real.Host["download"]> {
    const text = await this.run(sh`cat ${path}`);
    return { read: () => text } as Duplex;
  }

  async tunnel(address: string, port: number): Promise<Duplex> {
    valueOf(await this.connection.tunnel(address, port));
    return { destroy: () => undefined } as unknown as Duplex;
  }

  close(): void {
    this.connection.drop(false);
  }
}
