import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache";
import { run } from "./run";

/** The only image in the lab. It serves as the pause image too. */
export const IMAGE = "lab.test/busybox:1";

/** Returns an archive of the image, in the format of `docker save`. */
export async function prepareImage(baseDir: string): Promise<string> {
  const cache = await cached("image", async (dir) => {
    const bin = join(dir, "layer", "bin");
    mkdirSync(bin, { recursive: true });
    mkdirSync(join(dir, "layer", "tmp"));
    const busybox = join(bin, "busybox");
    copyFileSync(join(baseDir, "bin", "busybox"), busybox);
    for (const applet of (await run([busybox, "--list"])).trim().split("\n")) {
      if (applet !== "busybox") symlinkSync("busybox", join(bin, applet));
    }
    await run(["chmod", "1777", join(dir, "layer", "tmp")]);
    await run(["tar", "-C", join(dir, "layer"), "-cf", join(dir, "layer.tar"), "bin", "tmp"]);

    const digest = createHash("sha256")
      .update(readFileSync(join(dir, "layer.tar")))
      .digest("hex");
    const config = {
      architecture: "amd64",
      os: "linux",
      config: { Env: ["PATH=/bin"], Cmd: ["sh", "-c", "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done"] },
      rootfs: { type: "layers", diff_ids: [`sha256:${digest}`] },
    };
    const manifest = [{ Config: "config.json", RepoTags: [IMAGE], Layers: ["layer.tar"] }];
    writeFileSync(join(dir, "config.json"), JSON.stringify(config));
    writeFileSync(join(dir, "manifest.json"), JSON.stringify(manifest));
    await run(["tar", "-C", dir, "-cf", join(dir, "busybox.tar"), "manifest.json", "config.json", "layer.tar"]);
  });
  return join(cache, "busybox.tar");
}
