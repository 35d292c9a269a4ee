// Serves a folder over HTTP. Usage: mirror-server.ts URL DIR
import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";
import { join, normalize } from "node:path";
import { pipeline } from "node:stream";

const [url = "", dir = ""] = process.argv.slice(2);

function lookUp(target: string): { file: string; size: number } | undefined {
  try {
    const file = join(dir, normalize(decodeURIComponent(new URL(target, url).pathname)));
    const stats = statSync(file);
    return stats.isFile() ? { file, size: stats.size } : undefined;
  } catch {
    return undefined;
  }
}

const { hostname, port } = new URL(url);
createServer((request, response) => {
  const found = lookUp(request.url ?? "/");
  if (!found) {
    response.writeHead(404).end("Not found\n");
    return;
  }
  response.writeHead(200, { "content-length": found.size });
  // A failure on either side destroys the response, which is all that the client needs to know.
  pipeline(createReadStream(found.file), response, () => undefined);
}).listen(Number(port), hostname);
