import { createHash } from "node:crypto";
import { download, DOWNLOAD_SECONDS } from "../local/download";
import { Failure, messageOf } from "../local/failure";
import { log } from "../local/log";
import { decodeText, readText, resolvePath } from "../local/project";
import { during } from "../local/wait";
import type { Installer } from "../spec/cluster";
import type { Host } from "../ssh/host";
import { exportAll, sh, writeFile } from "../ssh/quote";
import { STAGING_DIR } from "./paths";

const SCRIPT_URL = "https://get.k3s.io";
const ARTIFACT_URL = "https://github.com/k3s-io/k3s/releases/download";

interface Architecture {
  readonly name: string;
  readonly binary: string;
}

/** The release's names for what `uname -m` prints. */
export function architectureOf(machine: string): Architecture | undefined {
  if (/^(x86_64|amd64)$/.test(machine)) return { name: "amd64", binary: "k3s" };
  if (/^(aarch64|arm64)$/.test(machine)) return { name: "arm64", binary: "k3s-arm64" };
  return /^armv[78]/.test(machine) ? { name: "arm", binary: "k3s-armhf" } : undefined;
}

export function checksumIn(list: string, file: string): string | undefined {
  const lines = list.split("\n").map((line) => /^([0-9a-f]{64})\s+\*?(\S+)$/i.exec(line.trim()));
  return lines.find((line) => line?.[2] === file)?.[1]!.toLowerCase();
}

/** A file gets its name in the staging folder only once it is verified. */
function stagedPath(kind: string, source: string): string {
  return `${STAGING_DIR}/${kind}-${createHash("sha256").update(source).digest("hex").slice(0, 16)}`;
}

async function exists(host: Host, path: string): Promise<boolean> {
  return (await host.attempt(sh`mkdir -p ${STAGING_DIR}; [ -f ${path} ]`)).code === 0;
}

/** The host downloads the file. If it cannot, this machine does, and uploads it. */
async function fetchTo(host: Host, installer: Installer, url: string, path: string): Promise<void> {
  // curl reads the URL from its input, since it may hold a password. wget cannot.
  const byHost = sh`${exportAll(installer.env ?? {})}
    if command -v curl >/dev/null; then
      printf 'url = "%s"\n' ${new URL(url).href.replace(/["\\]/g, "\\$&")} |
        curl -gfsSL --connect-timeout 15 --speed-limit 1000 --speed-time 30 --retry 1 -K - -o ${path}
    elif command -v wget >/dev/null && ${String(!/[@?]/.test(url))}; then
      wget -T 30 -q -O ${path} ${/[@?]/.test(url) ? "" : url} || { echo "wget failed" >&2; exit 1; }
    else
      echo "it has no curl" >&2; exit 1
    fi`;
  const { code, stderr } = await during(host.name, `the download of ${url}`, host.attempt(byHost, DOWNLOAD_SECONDS));
  if (code === 0) return;
  const content = await during(host.name, `the download of ${url} to this machine`, download(url)).catch(
    (error: unknown) => {
      throw new Failure(
        `${url} could not be downloaded, by the host (${stderr.trim().split("\n").at(-1)}) or by this machine (${messageOf(error)}). ` +
          "Check `version` and `installer`.",
      );
    },
  );
  await during(host.name, `the upload of ${url}`, host.upload(path, content));
}

async function fetchText(host: Host, installer: Installer, url: string): Promise<string> {
  const path = `${STAGING_DIR}/text.part`;
  await fetchTo(host, installer, url, path);
  return decodeText(Buffer.from(await host.run(sh`head -c 1000000 ${path}; rm ${path}`)));
}

/** Puts the install script on the host, and returns its path. */
export async function stageScript(host: Host, installer: Installer, projectDir: string): Promise<string> {
  const file = installer.scriptFile && resolvePath(projectDir, installer.scriptFile);
  const url = installer.scriptUrl ?? SCRIPT_URL;
  const local = file && readText(file, "installer.scriptFile");
  const path = stagedPath("install", local ?? url);
  if (await exists(host, path)) return path;

  const script = (local ?? (await fetchText(host, installer, url))).trimStart();
  const notIt = (why: string): Failure =>
    new Failure(`${file ?? url} is not k3s's install script: ${why}. Check \`installer\`.`);
  if (script.includes("\0")) throw notIt("it holds a NUL byte");
  if (!script.startsWith("#!") || !script.includes("INSTALL_K3S_SKIP_START")) {
    throw notIt(script === "" ? "it is empty" : `it begins ${JSON.stringify(script.slice(0, 60))}`);
  }
  await host.run(writeFile(`${path}.part`, script));
  const syntax = await host.attempt(sh`sh -n ${`${path}.part`}; mv ${`${path}.part`} ${path}`);
  if (syntax.code !== 0) throw notIt(`it is damaged or cut short (${syntax.stderr.trim().replace(/^\S+ /, "")})`);
  return path;
}

/** Puts a release's binary on the host, checked against the release's checksum, and returns its path. */
export async function stageBinary(
  host: Host,
  installer: Installer,
  version: string,
  architecture: Architecture,
): Promise<string> {
  const release = `${(installer.artifactUrl ?? ARTIFACT_URL).replace(/\/+$/, "")}/${encodeURIComponent(version)}`;
  const url = `${release}/${architecture.binary}`;
  const path = stagedPath("k3s", url);
  if (await exists(host, path)) return path;

  const listUrl = `${release}/sha256sum-${architecture.name}.txt`;
  const expected = checksumIn(await fetchText(host, installer, listUrl), architecture.binary);
  if (!expected) {
    throw new Failure(`${listUrl} lists no checksum for ${architecture.binary}. Check \`installer.artifactUrl\`.`);
  }
  const part = `${STAGING_DIR}/k3s.part`;
  await host.run(sh`rm -f ${STAGING_DIR}/k3s-*`);
  await fetchTo(host, installer, url, part);
  const actual = (await host.run(sh`sha256sum ${part}`, 300)).slice(0, 64);
  if (actual !== expected) {
    await host.run(sh`rm ${part}`);
    throw new Failure(
      `${url} has the checksum ${actual}, but the release lists ${expected}. It was not installed. Check the mirror, and deploy again.`,
    );
  }
  await host.run(sh`mv ${part} ${path}`);
  log(host.name, `downloaded ${version} and verified its checksum`);
  return path;
}
