import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Backend {
  /** The settings of Terraform's http backend, with locking, for the state of this name. */
  settings(name: string): { address: string; lockAddress: string; unlockAddress: string };
  close(): void;
}

/** Keeps states in memory, and serves them as Terraform's http backend expects. */
export async function serveBackend(): Promise<Backend> {
  const states = new Map<string, string>();
  const locks = new Map<string, string>();
  const answer = (method: string, name: string, body: string): [number, string?] => {
    if (method === "GET") return states.has(name) ? [200, states.get(name)] : [404];
    if (method === "LOCK" && locks.has(name)) return [423, locks.get(name)];
    if (method === "LOCK") locks.set(name, body);
    else if (method === "UNLOCK") locks.delete(name);
    else if (method === "POST") states.set(name, body);
    else return [405];
    return [200];
  };
  const server = createServer(async (request, response) => {
    const [status, body] = answer(request.method!, request.url!.split("?")[0]!, await text(request));
    response.writeHead(status).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    settings(name) {
      const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}/${name}`;
      return { address, lockAddress: address, unlockAddress: address };
    },
    close: () => void server.close(),
  };
}
