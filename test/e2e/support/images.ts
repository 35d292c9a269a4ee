import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { run } from "./hosts";

const sha256 = (path: string): string => createHash("sha256").update(readFileSync(path)).digest("hex");

/** Writes an archive with one small image, compressed as the file's ending says. */
export function writeImageArchive(path: string, tag: string): void {
  const dir = mkdtempSync(join(tmpdir(), "k3s-image-"));
  writeFileSync(join(dir, "tag"), tag);
  execFileSync("tar", ["-cf", "layer.tar", "tag"], { cwd: dir });
  const rootfs = { type: "layers", diff_ids: [`sha256:${sha256(join(dir, "layer.tar"))}`] };
  writeFileSync(join(dir, "config.json"), JSON.stringify({ architecture: "amd64", os: "linux", config: {}, rootfs }));
  writeFileSync(
    join(dir, "manifest.json"),
    JSON.stringify([{ Config: "config.json", RepoTags: [tag], Layers: ["layer.tar"] }]),
  );
  execFileSync("tar", ["-acf", path, "manifest.json", "config.json", "layer.tar"], { cwd: dir });
  rmSync(dir, { recursive: true });
}

/** Adds a file to the checksum list of the release in whose folder it is. */
export function listInRelease(path: string, architecture = "amd64"): void {
  appendFileSync(join(dirname(path), `sha256sum-${architecture}.txt`), `${sha256(path)}  ${basename(path)}\n`);
}

/** The images that containerd has on a host. */
export function imagesOn(name: string): Promise<string> {
  return run(name, "ctr -a /run/k3s/containerd/containerd.sock -n k8s.io images ls -q");
}
