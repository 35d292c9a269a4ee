import { spawn } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { insideLab, OPERATOR_ADDRESS } from "./network";
import type { Releases } from "./releases";
import { capture, run } from "./run";
import { REPO_DIR, STATE_DIR } from "./state";
import { waitFor } from "./wait";

const PRISTINE_DIR = join(STATE_DIR, "mirror-pristine");
export const MIRROR_URL = `http://${OPERATOR_ADDRESS}:8080`;

/**
 * The folder that the mirror serves: `install.sh` and `releases/<version>/{k3s,sha256sum-amd64.txt}`.
 * Tests may alter it. Each `k3s` is a link to the original: remove it before writing in its place.
 */
export function mirrorDir(): string {
  return join(STATE_DIR, "mirror");
}

export async function resetMirror(): Promise<void> {
  await run(["rm", "-rf", mirrorDir()]);
  await run(["cp", "-a", PRISTINE_DIR, mirrorDir()]);
}

export async function startMirror({ releasesDir, versions, installScript }: Releases): Promise<void> {
  for (const version of versions) {
    const binary = join(releasesDir, version, "k3s");
    const dir = join(PRISTINE_DIR, "releases", version);
    mkdirSync(dir, { recursive: true });
    symlinkSync(binary, join(dir, "k3s"));
    const [checksum] = (await run(["sha256sum", binary])).split(" ");
    writeFileSync(join(dir, "sha256sum-amd64.txt"), `${checksum}  k3s\n`);
  }
  copyFileSync(installScript, join(PRISTINE_DIR, "install.sh"));
  await resetMirror();

  const server = [process.execPath, "--import", "tsx", join(__dirname, "mirror-server.ts"), MIRROR_URL, mirrorDir()];
  const [program = "", ...args] = insideLab(server);
  spawn(program, args, { cwd: REPO_DIR, detached: true, stdio: "ignore" }).unref();
  const probe = insideLab(["curl", "--fail", "--noproxy", "*", `${MIRROR_URL}/install.sh`]);
  await waitFor("the mirror to answer", async () => (await capture(probe)).code === 0);
}
