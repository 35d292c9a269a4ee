import { once } from "node:events";
import { Agent, type ClientRequestArgs, type IncomingMessage, request } from "node:http";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { Failure } from "../local/errors";
import { type ClientIdentity, connectTls, type Endpoint } from "./tls";

/** The API answered with an error status. */
export class ApiError extends Failure {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/**
 * Without forwarding, each connection takes one of sshd's ten sessions. Further calls wait for a connection, and that
 * counts against their time limit.
 */
export const CALLS_AT_ONCE = 3;

class TunnelAgent extends Agent {
  /** Connections that open together read the client certificate once. A later one reads it again, as it may be renewed. */
  private reading?: Promise<ClientIdentity>;
  private lastRead?: Promise<ClientIdentity>;

  constructor(
    private readonly endpoint: Endpoint,
    keepAlive: boolean,
  ) {
    super({ keepAlive, maxSockets: CALLS_AT_ONCE });
  }

  override createConnection(_: ClientRequestArgs, done: (error: Error | null, socket: Duplex) => void): undefined {
    const identity = (): Promise<ClientIdentity> =>
      (this.lastRead = this.reading ??= this.endpoint.identity().finally(() => (this.reading = undefined)));
    connectTls({ ...this.endpoint, identity }, "http/1.1").then(
      (socket) => done(null, socket),
      (error: Error) => done(error, undefined as never),
    );
  }

  /** A connection outside the limit, with the certificate that the last one used. */
  connectApart(): Promise<Duplex> {
    return connectTls({ ...this.endpoint, identity: () => this.lastRead ?? this.endpoint.identity() }, "http/1.1");
  }
}

const REQUEST_MS = 10_000;
const AGENT = { "user-agent": "cdktf-k3s" };

function explain(body: string): string {
  const failedChecks = [...body.matchAll(/\[-\](\S+)/g)].map((match) => match[1]);
  if (failedChecks.length > 0) return `these checks fail: ${failedChecks.join(", ")}`;
  try {
    const { message, details } = JSON.parse(body) as { message: string; details?: { causes?: { message: string }[] } };
    return details?.causes?.[0]?.message ?? message;
  } catch {
    return body.trim().slice(0, 200);
  }
}

/** One server's Kubernetes API, or one kubelet's, over connections that are kept open through SSH. */
export class Kubernetes {
  private readonly agent: TunnelAgent;

  /** `login` is `user:password`, for the paths of k3s itself that take no client certificate. */
  constructor(
    private readonly endpoint: Endpoint,
    private readonly login?: string,
  ) {
    // A client with a login is made for a call or two, and must leave no session taken.
    this.agent = new TunnelAgent(endpoint, login === undefined);
  }

  /** Throws unless this server's own API server is ready. The error names the checks that fail. */
  async readyz(): Promise<void> {
    await this.send("GET", "/readyz");
  }

  /** Returns undefined for an object that does not exist. */
  async get<T>(path: string): Promise<T | undefined> {
    return this.ifFound(this.send("GET", path).then((body) => JSON.parse(body) as T));
  }

  /** For an answer that is not JSON. */
  text(path: string): Promise<string> {
    return this.send("GET", path);
  }

  async list<T>(path: string, query: Readonly<Record<string, string>> = {}): Promise<T[]> {
    const body = await this.send("GET", `${path}?${new URLSearchParams(query).toString()}`);
    return (JSON.parse(body) as { items: T[] }).items;
  }

  /**
   * The first state of an object that `isWanted`, from its present one on. Gives nothing after `seconds`, and at once
   * where a watch would take a session that the scripts need.
   */
  async watch<T>(
    path: string,
    name: string,
    seconds: number,
    isWanted: (object: T) => boolean,
  ): Promise<T | undefined> {
    if (this.endpoint.host.relaysTunnels) return undefined;
    const socket = await this.agent.connectApart();
    const query = new URLSearchParams({ watch: "true", fieldSelector: `metadata.name=${name}` }).toString();
    const options = { createConnection: () => socket, host: "localhost", path: `${path}?${query}`, headers: AGENT };
    const timer = setTimeout(() => socket.destroy(), seconds * 1000);
    try {
      const call = request(options).on("error", () => undefined);
      const [response] = (await once(call.end(), "response")) as [IncomingMessage];
      for await (const line of createInterface(response).on("error", () => undefined)) {
        const { type, object } = JSON.parse(line) as { type?: string; object: T };
        if ((type === "ADDED" || type === "MODIFIED") && isWanted(object)) return object;
      }
      return undefined;
    } catch (error) {
      if (socket.destroyed) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
      socket.destroy();
    }
  }

  async patch(path: string, mergePatch: object): Promise<void> {
    await this.send("PATCH", path, mergePatch);
  }

  async put(path: string, body: object): Promise<void> {
    await this.send("PUT", path, body);
  }

  async post(path: string, body: object): Promise<void> {
    await this.ifFound(this.send("POST", path, body));
  }

  /** Returns what the API has made of the object. */
  async create<T>(path: string, body: object): Promise<T> {
    return JSON.parse(await this.send("POST", path, body)) as T;
  }

  async delete(path: string): Promise<void> {
    await this.ifFound(this.send("DELETE", path));
  }

  private ifFound<T>(response: Promise<T>): Promise<T | undefined> {
    return response.catch((error: unknown) => {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    });
  }

  private send(method: string, path: string, body?: object): Promise<string> {
    const headers = {
      "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      ...AGENT,
    };
    let timer: NodeJS.Timeout;
    return new Promise<string>((resolve, reject) => {
      const options = { agent: this.agent, auth: this.login, host: "localhost", method, path, headers };
      const call = request(options, (response) => {
        const status = response.statusCode!;
        text(response).then(
          (answer) => (status < 300 ? resolve(answer) : reject(new ApiError(status, explain(answer)))),
          reject,
        );
      });
      timer = setTimeout(() => {
        reject(new Failure(`the API gave no answer in ${REQUEST_MS / 1000} s`));
        call.destroy();
      }, REQUEST_MS);
      call.on("error", reject).end(body && JSON.stringify(body));
    }).finally(() => clearTimeout(timer));
  }
}
