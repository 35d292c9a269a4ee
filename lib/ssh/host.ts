import { type Duplex, Readable } from "node:stream";
import type { Client } from "ssh2";
import { Failure, indent } from "../local/failure";
import { waitFor } from "../local/wait";
import type { Access } from "../spec/cluster";
import { connect, ConnectionError, LoginRefused } from "./connect";
import { quote, type Script, sh } from "./quote";
import { asRoot, openChannel, type Result, Shell } from "./shell";
import { openTunnel } from "./tunnel";

const COMMAND_SECONDS = 60;
const UPLOAD_SECONDS = 900;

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
    let last: unknown;
    const fault = await waitFor(
      { subject: this.name, seconds, atFirst: `${this.access.host} has not answered SSH`, everyMs: 1000 },
      async () => {
        await this.run(sh`:`).catch((error: unknown) => {
          throw (last = error);
        });
        return undefined;
      },
    );
    if (fault === undefined) return;
    if (last instanceof LoginRefused) {
      throw new LoginRefused(`${fault} (tried for ${seconds} s). Check \`ssh.user\` and the key.`);
    }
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
    if (code !== 0) {
      throw new Failure(`a command on the host failed with exit code ${code}:\n${indent(stderr || stdout)}`);
    }
    return stdout;
  }

  async upload(path: string, content: Buffer | Readable): Promise<void> {
    const channel = await openChannel((await this.connect()).client, asRoot(`dd of=${quote(path)} bs=65536`));
    let said = "";
    channel.stderr.on("data", (data: Buffer) => (said += data.toString()));
    let timer: NodeJS.Timeout | undefined;
    const code = await new Promise((resolve) => {
      timer = setTimeout(() => resolve((said = `it did not end within ${UPLOAD_SECONDS} s`)), UPLOAD_SECONDS * 1000);
      (Buffer.isBuffer(content) ? Readable.from([content]) : content).pipe(
        channel.on("close", resolve).on("error", resolve).resume(),
      );
    });
    clearTimeout(timer);
    if (code !== 0) {
      throw new Failure(`the upload to ${path} failed: ${said.split("\n")[0] || "the SSH connection was lost"}`);
    }
  }

  /** A file's content. It ends early on a fault, so compare checksums. */
  async download(path: string): Promise<Readable> {
    return openChannel((await this.connect()).client, asRoot(`cat ${quote(path)}`));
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
