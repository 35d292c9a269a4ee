import type { Duplex } from "node:stream";
import type { Client } from "ssh2";
import { Failure, indent } from "../local/failure";
import { waitFor } from "../local/wait";
import type { Access } from "../spec/cluster";
import { connect, ConnectionError } from "./connect";
import { type Script, sh } from "./quote";
import { asRoot, openChannel, type Result, Shell } from "./shell";
import { openTunnel } from "./tunnel";

const COMMAND_SECONDS = 60;

interface Connection {
  readonly client: Client;
  readonly idle: Shell[];
}

/** A machine on which scripts run as root. It connects when first used, and again after a loss. */
export class Host {
  private connection?: Promise<Connection>;

  constructor(
    readonly access: Access,
    private readonly projectDir: string,
  ) {}

  get name(): string {
    return this.access.name;
  }

  /** Waits until a script can run, as a machine that is still booting needs. */
  async reach(seconds: number = this.access.ssh.connectTimeoutSeconds ?? 120): Promise<void> {
    const fault = await waitFor({ subject: this.name, seconds, everyMs: 1000 }, () =>
      this.run(sh`:`).then(() => undefined),
    );
    if (fault === undefined) return;
    throw new ConnectionError(
      `${fault} (tried for ${seconds} s). Check its \`host\` and \`ssh\`. To deploy around a host that is offline, set \`paused: true\` on it.`,
    );
  }

  /** Runs a script and returns its result, whatever its exit code. */
  async attempt(script: Script, seconds: number = COMMAND_SECONDS): Promise<Result> {
    const { client, idle } = await this.connect();
    let shell = idle.pop();
    if (!shell?.isOpen) shell = await Shell.open(client);
    const result = await shell.run(script, seconds);
    idle.push(shell);
    return result;
  }

  /** Runs a script and returns what it printed. */
  async run(script: Script, seconds?: number): Promise<string> {
    const { code, stdout, stderr } = await this.attempt(script, seconds);
    if (code !== 0)
      throw new Failure(`a command on the host failed with exit code ${code}:\n${indent(stderr || stdout)}`);
    return stdout;
  }

  /** `path` must hold no character that is special to a shell. */
  async upload(path: string, content: Buffer): Promise<void> {
    const channel = await openChannel((await this.connect()).client, asRoot(`dd of=${path} bs=65536`));
    let said = "";
    channel.stderr.on("data", (data: Buffer) => (said += data.toString()));
    const code = await new Promise((resolve) =>
      channel.on("close", resolve).on("error", resolve).resume().end(content),
    );
    if (code !== 0)
      throw new Failure(`the upload to ${path} failed: ${said.split("\n")[0] || "the SSH connection was lost"}`);
  }

  async tunnel(address: string, port: number): Promise<Duplex> {
    return openTunnel((await this.connect()).client, address, port);
  }

  close(): void {
    this.connection?.then(
      ({ client }) => client.end(),
      () => undefined,
    );
    this.connection = undefined;
  }

  private connect(): Promise<Connection> {
    if (this.access.paused) return Promise.reject(new ConnectionError("it is paused, so it is not contacted"));
    if (this.connection) return this.connection;
    const forget = (): void => {
      if (this.connection === connection) this.connection = undefined;
    };
    const connection = connect(this.access, this.projectDir).then((client) => ({
      client: client.on("close", forget),
      idle: [],
    }));
    connection.catch(forget);
    return (this.connection = connection);
  }
}
