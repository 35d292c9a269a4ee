import { Failure, Missing } from "../local/errors";
import { decodeText, resolvePath } from "../local/project";
import type { Installer } from "../spec/cluster";
import { checksumOf } from "../spec/files";
import type { Host } from "../ssh/host";
import { type Script, sh, writeFile } from "../ssh/quote";
import { lookFor } from "./look-for";
import { STAGING_DIR, STATE_DIR } from "./paths";
import { type Architecture, checksumIn, nameOf, releaseAsset, type Source } from "./releases";
import { fetchSmall, transfer } from "./transfer";

const SCRIPT_URL = "https://get.k3s.io";
/** It is kept when the staging folder is deleted, so that the same script is sent only once. */
const LAST_SCRIPT = `${STATE_DIR}/install.sh`;

/** An exit code that the shell does not use. */
const NOT_THERE = 92;

/** One release, for one host. */
export interface Release {
  readonly installer: Installer;
  readonly projectDir: string;
  readonly version: string;
  readonly architecture: Architecture;
}

/** A file gets its name in the staging folder only once it is verified. */
function stagedPath(kind: string, source: string): string {
  return `${STAGING_DIR}/${kind}-${checksumOf(source).slice(0, 16)}`;
}

/** Lists the staging folder. Callers pass the result as `seen`, which saves a round trip. */
export const LIST_STAGED = sh`printf '%s\n' ${STAGING_DIR}/*`;

async function exists(host: Host, path: string, seen?: readonly string[]): Promise<boolean> {
  return seen?.includes(path) ?? (await host.attempt(sh`[ -f ${path} ]`)).code === 0;
}

function scriptSource(installer: Installer, projectDir: string): Source {
  return installer.scriptFile === undefined
    ? { url: installer.scriptUrl ?? SCRIPT_URL }
    : { file: resolvePath(projectDir, installer.scriptFile), prop: "installer.scriptFile" };
}

export function checksumListOf({ installer, projectDir, version, architecture }: Release): Source {
  return releaseAsset(installer, projectDir, version, `sha256sum-${architecture.name}.txt`);
}

function stagedBinaryPath({ installer, projectDir, version, architecture }: Release): string {
  return stagedPath("k3s", nameOf(releaseAsset(installer, projectDir, version, architecture.binary)));
}

/** Those of `assets` that the release's checksum list has. It fails if there is none. */
function listedAssets(release: Release, list: string, assets: readonly string[]): string[] {
  const listed = assets.filter((asset) => checksumIn(list, asset));
  if (listed.length > 0) return listed;
  const source = nameOf(checksumListOf(release));
  throw new Failure(`${source} lists no checksum for ${assets.join(" or ")}. Check \`installer\`.`);
}

function notTheScript(source: Source, why: string): Failure {
  return new Failure(`${nameOf(source)} is not k3s's install script: ${why}. Check \`installer\`.`);
}

/** The text of the install script. It fails on any other file, and on a script that is not the pinned one. */
function checkedScript({ scriptSha256 }: Installer, source: Source, bytes: Buffer): string {
  const script = decodeText(bytes).trimStart();
  if (script.includes("\0")) throw notTheScript(source, "it holds a NUL byte");
  if (!script.startsWith("#!") || !script.includes("INSTALL_K3S_SKIP_START")) {
    throw notTheScript(source, script === "" ? "it is empty" : `it begins ${JSON.stringify(script.slice(0, 60))}`);
  }
  // Git on Windows changes the line endings of a file, so the checksum of the text that runs counts too.
  if (scriptSha256 !== undefined && ![checksumOf(bytes), checksumOf(script)].includes(scriptSha256)) {
    throw new Failure(
      `${nameOf(source)} has the checksum ${checksumOf(bytes)}, but \`installer.scriptSha256\` is ${scriptSha256}. It was not run. Read the new script and then change the pin, or give a source that still has the pinned one.`,
    );
  }
  return script;
}

/** The pin is part of the name, so that a script which was staged without it, or with another, is not used. */
function stagedScriptPath({ scriptSha256 = "" }: Installer, urlOrText: string): string {
  return stagedPath("install", scriptSha256 + urlOrText);
}

/** Puts the install script on the host, and returns its path. */
export async function stageScript(
  host: Host,
  installer: Installer,
  projectDir: string,
  seen?: readonly string[],
): Promise<string> {
  const source = scriptSource(installer, projectDir);
  const fetchScript = async (): Promise<string> =>
    checkedScript(installer, source, await fetchSmall(host, installer, source));
  const path = stagedScriptPath(installer, "url" in source ? source.url : await fetchScript());
  if (await exists(host, path, seen)) return path;

  const script = await fetchScript();
  const link = sh`sh -n ${LAST_SCRIPT}; ln -f ${LAST_SCRIPT} ${path}`;
  let syntax = await host.attempt(sh`mkdir -p ${STAGING_DIR} || exit ${NOT_THERE}
    [ "$(sha256sum 2>/dev/null < ${LAST_SCRIPT} | cut -c1-64)" = ${checksumOf(script)} ] || exit ${NOT_THERE}
    ${link}`);
  if (syntax.code === NOT_THERE) {
    await host.run(sh`mkdir -p ${STAGING_DIR}; ${writeFile(LAST_SCRIPT, script)}`);
    syntax = await host.attempt(link);
  }
  if (syntax.code !== 0) {
    throw notTheScript(source, `it is damaged or cut short (${syntax.stderr.trim().replace(/^\S+ /, "")})`);
  }
  return path;
}

/** Stages the first of `assets` that the release has, checked against the release's checksum, and returns its path. */
export async function stageAsset(
  host: Host,
  release: Release,
  assets: readonly string[],
  pathOf: (asset: string) => string,
  first: readonly Script[] = [],
): Promise<string> {
  const { installer, projectDir, version, architecture } = release;
  const sourceOf = (asset: string): Source => releaseAsset(installer, projectDir, version, asset);
  const list = decodeText(await fetchSmall(host, installer, checksumListOf(release)));
  const listed = listedAssets(release, list, assets);
  const kind = assets.includes(architecture.binary) ? "binary" : "images";
  // A mirror or a folder may hold the archive in only one of its forms.
  let firstMissing: unknown;
  for (const asset of listed) {
    try {
      const how = await transfer(
        host,
        installer,
        sourceOf(asset),
        checksumIn(list, asset)!,
        pathOf(asset),
        kind,
        first,
      );
      host.log.info(host.name, `${how} ${asset} ${version} and verified its checksum`);
      return pathOf(asset);
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      firstMissing ??= error;
    }
  }
  throw firstMissing;
}

/** Puts a release's binary on the host, and returns its path. */
export async function stageBinary(host: Host, release: Release, seen?: readonly string[]): Promise<string> {
  const path = stagedBinaryPath(release);
  if (await exists(host, path, seen)) return path;
  return stageAsset(host, release, [release.architecture.binary], () => path, [sh`rm -rf ${STAGING_DIR}/k3s-*`]);
}

/** Fails if `stageScript` would not find the script, or would refuse it. It writes nothing on the host. */
export async function lookForScript(
  host: Host,
  { installer, projectDir }: Release,
  seen: readonly string[],
): Promise<void> {
  const source = scriptSource(installer, projectDir);
  if (seen.includes(stagedScriptPath(installer, nameOf(source)))) return;
  await lookFor(host, installer, source, (bytes) => checkedScript(installer, source, bytes));
}

/** Fails if `stageBinary` would not find the release's checksum. It writes nothing on the host. */
export async function lookForBinary(host: Host, release: Release, seen: readonly string[]): Promise<void> {
  if (seen.includes(stagedBinaryPath(release))) return;
  const check = (list: Buffer): unknown => listedAssets(release, decodeText(list), [release.architecture.binary]);
  await lookFor(host, release.installer, checksumListOf(release), check);
}
