import { Failure, messageOf } from "./failure";

const downloads = new Map<string, Promise<Buffer>>();

export const DOWNLOAD_SECONDS = 900;

/** Fetches a URL to this machine, once for all hosts. */
export function download(url: string): Promise<Buffer> {
  if (!downloads.has(url)) downloads.set(url, fetchWhole(new URL(url)));
  return downloads.get(url)!;
}

async function fetchWhole(url: URL): Promise<Buffer> {
  const login = decodeURIComponent(`${url.username}:${url.password}`);
  const headers = login === ":" ? undefined : { authorization: `Basic ${Buffer.from(login).toString("base64")}` };
  url.username = url.password = "";
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(DOWNLOAD_SECONDS * 1000) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    throw new Failure(messageOf((error as Error).cause ?? error));
  }
}
