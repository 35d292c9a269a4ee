import { once } from "node:events";
import { createServer, request, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export interface Relay {
  readonly url: string;
  /** Each as "client path". */
  readonly requests: string[];
}

/**
 * An HTTP server beside the lab's mirror that passes each request on to it, whichever host the request names. So it
 * serves as a proxy, and as a mirror that keeps a log. With `login`, it turns other requests down.
 */
export async function startRelay(mirrorUrl: string, login?: string): Promise<Relay> {
  const mirror = new URL(mirrorUrl);
  const requests: string[] = [];
  const server: Server = createServer(({ url, headers, socket }, response) => {
    const given = headers["proxy-authorization"] ?? headers.authorization;
    if (login !== undefined && given !== `Basic ${btoa(login)}`) return void response.writeHead(403).end();
    const { pathname } = new URL(url!, mirror);
    requests.push(`${socket.remoteAddress} ${decodeURIComponent(pathname)}`);
    request(new URL(pathname, mirror), (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    ).end();
  }).listen(0, mirror.hostname);
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://${mirror.hostname}:${(server.address() as AddressInfo).port}`, requests };
}
