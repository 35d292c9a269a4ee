import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { parse } from "yaml";

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests read Kubernetes's objects as they come
export type Json = any;

/** A client of the cluster's own, with the kubeconfig that was handed out and no part of the product. */
export class Api {
  /** The kubeconfig's certificates, as PEM. */
  readonly login: { readonly ca: string; readonly cert: string; readonly key: string };
  private readonly agent: Agent;
  private readonly port: string;

  constructor(
    kubeconfig: string,
    readonly servers: readonly string[],
  ) {
    const { clusters, users } = parse(readFileSync(kubeconfig, "utf8"));
    const pem = (data: string): string => Buffer.from(data, "base64").toString();
    this.port = new URL(clusters[0].cluster.server).port;
    this.login = {
      ca: pem(clusters[0].cluster["certificate-authority-data"]),
      cert: pem(users[0].user["client-certificate-data"]),
      key: pem(users[0].user["client-key-data"]),
    };
    this.agent = new Agent({ keepAlive: true, ...this.login });
  }

  via(host: string, method: string, path: string, body?: object): Promise<Json> {
    const headers = { "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json" };
    return new Promise((resolve, reject) => {
      const options = {
        agent: this.agent,
        host,
        port: this.port,
        method,
        path,
        headers,
        signal: AbortSignal.timeout(5000),
      };
      request(options, (response) => {
        text(response)
          .then((answer) =>
            response.statusCode! < 300
              ? resolve(answer === "ok" ? answer : JSON.parse(answer))
              : reject(new Error(`${response.statusCode} ${answer}`)),
          )
          .catch(reject);
      })
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
  }

  /** Reports each state of the objects at `path`, and connects again after a loss. Call the result to stop. */
  watch(host: string, path: string, report: (object: Json) => void): () => void {
    const stopped = new AbortController();
    const open = (): void => {
      if (stopped.signal.aborted) return;
      const options = { agent: this.agent, host, port: this.port, path: `${path}?watch=1`, signal: stopped.signal };
      request(options, (response) => {
        if (response.statusCode !== 200) return void response.resume();
        const lines = createInterface(response).on("error", () => undefined);
        lines.on("line", (line) => void (line.endsWith("}}") && report(JSON.parse(line).object)));
      })
        .on("error", () => undefined)
        .on("close", () => setTimeout(open, 500).unref())
        .end();
    };
    open();
    return () => stopped.abort();
  }

  /** Tries each server in turn. */
  async call(method: string, path: string, body?: object): Promise<Json> {
    let fault: unknown;
    for (const host of this.servers) {
      try {
        return await this.via(host, method, path, body);
      } catch (error) {
        fault = error;
      }
    }
    throw fault;
  }

  async items(path: string): Promise<Json[]> {
    return (await this.call("GET", path)).items;
  }

  node(name: string): Promise<Json> {
    return this.call("GET", `/api/v1/nodes/${name}`);
  }

  /** One field of every Node, by name. */
  async nodes<T>(field: (node: Json) => T): Promise<Record<string, T>> {
    return Object.fromEntries((await this.items("/api/v1/nodes")).map((node) => [node.metadata.name, field(node)]));
  }

  /** The identity of the cluster. */
  async uid(): Promise<string> {
    return (await this.call("GET", "/api/v1/namespaces/kube-system")).metadata.uid;
  }
}

export const isReady = (object: Json): boolean =>
  object.status.conditions?.some((c: Json) => c.type === "Ready" && c.status === "True") ?? false;
export const versionOf = (node: Json): string => node.status.nodeInfo.kubeletVersion;
export const uidOf = (object: Json): string => object.metadata.uid;
