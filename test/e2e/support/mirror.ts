import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mirrorDir } from "../../lab";

/** Makes the mirror list a wrong checksum for a release. Call the result to put it right. */
export function spoilChecksum(version: string): () => void {
  const file = join(mirrorDir(), "releases", version, "sha256sum-amd64.txt");
  const sound = readFileSync(file, "utf8");
  writeFileSync(file, `${"0".repeat(64)}  k3s\n`);
  return () => writeFileSync(file, sound);
}
