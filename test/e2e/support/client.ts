import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";

// A client as people have them: it sends a request every 100 ms, gives each 5 s, and never sends one again.

const EVERY_MS = 100;
const TIMEOUT_MS = 5_000;
const CONFIG_MAPS = "/api/v1/namespaces/default/configmaps";

export interface Target {
  readonly host: string;
  readonly port: number;
  /** With a login, each request creates a ConfigMap. Without, it gets a page over HTTP. */
  readonly login?: { readonly ca: string; readonly cert?: string; readonly key?: string; readonly token?: string };
}

export interface ClientReport {
  readonly sent: number;
  readonly failures: readonly { readonly sentAt: number; readonly cause: string }[];
}

function send({ host, port, login }: Target, agent: http.Agent): Promise<void> {
  const options = { agent, host, port, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const token = login?.token;
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  return new Promise((resolve, reject) => {
    const judge = (response: http.IncomingMessage): void =>
      void text(response).then(
        () => (response.statusCode! < 300 ? resolve() : reject(new Error(`status ${response.statusCode}`))),
        reject,
      );
    const call = login
      ? https.request({ ...options, servername: "kubernetes", method: "POST", path: CONFIG_MAPS, headers }, judge)
      : http.request(options, judge);
    call.on("error", reject).end(login && JSON.stringify({ metadata: { generateName: "client-" } }));
  });
}

/** Call the result to stop. `target` is asked before each request. */
export function startClient(target: () => Target, keepAlive: boolean): () => Promise<ClientReport> {
  const { login } = target();
  const agent = login
    ? new https.Agent({ keepAlive, secureContext: createSecureContext(login) })
    : new http.Agent({ keepAlive });
  const failures: { sentAt: number; cause: string }[] = [];
  const calls: Promise<unknown>[] = [];
  const timer = setInterval(() => {
    const sentAt = Date.now();
    const note = ({ code, message }: NodeJS.ErrnoException): number =>
      failures.push({ sentAt, cause: code === "ABORT_ERR" ? "no answer in 5 s" : (code ?? message) });
    calls.push(send(target(), agent).catch(note));
  }, EVERY_MS);
  return async () => {
    clearInterval(timer);
    await Promise.all(calls);
    agent.destroy();
    return { sent: calls.length, failures };
  };
}
