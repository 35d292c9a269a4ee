import { join, resolve } from "node:path";
import { withUplink } from "../../lab/network";
import { start, succeeds } from "./project";

export const REPO = resolve(__dirname, "../../..");

export function npm(cwd: string, ...args: string[]): Promise<string> {
  return succeeds(start(withUplink(["npm", "--prefer-offline", "--loglevel=error", ...args]), cwd));
}

/** Builds and packs the library into `dir`, and gives the file. */
export async function pack(dir: string): Promise<string> {
  return join(dir, (await npm(REPO, "pack", "--silent", "--pack-destination", dir)).trim().split("\n").at(-1)!);
}
