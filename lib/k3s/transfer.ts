import { createReadStream } from "node:fs";
import { DOWNLOAD_LIMITS, DOWNLOAD_SECONDS, type DownloadKind, TooLarge, WrongChecksum } from "../local/download";
import { Failure, messageOf, Missing } from "../local/errors";
import { readTextBytes, unreadable } from "../local/project";
import { during } from "../local/wait";
import type { Installer } from "../spec/cluster";
import type { Host } from "../ssh/host";
import { flush, type Script, sh } from "../ssh/quote";
import { exclusively, whileConnected } from "./exclusive";
import { attemptDownload, downloadScript, neitherDownloads } from "./host-download";
import { STAGING_DIR } from "./paths";
import { nameOf, type Source } from "./releases";

// How a file gets to a host: the host downloads it, or else this machine does, and uploads it.

const PART = `${STAGING_DIR}/part`;

/** An exit code that the shell does not use. */
const TOO_LARGE = 91;

function clearPart(first: readonly Script[]): Script {
  return sh`mkdir -p ${STAGING_DIR}; rm -f ${PART}
    ${first}`;
}

/** Has the host download the file to `PART`, between two scripts. Returns what `then` printed, or why it did not get there. */
async function downloadOnHost(
  host: Host,
  installer: Installer,
  url: string,
  kind: DownloadKind,
  { first = [], then }: { readonly first?: readonly Script[]; readonly then: Script },
): Promise<{ printed: string } | { cause: string }> {
  if (installer.airGap) return { cause: "installer.airGap is set" };
  const limit = DOWNLOAD_LIMITS[kind] * 2 ** 20;
  // Neither program can limit a download of unknown length, so the kernel does. It counts in blocks of 512 bytes.
  const script = sh`${clearPart(first)}
    trap '' XFSZ; ulimit -f ${limit / 512 + 1}
    ${downloadScript(installer, url, PART, whileConnected)}
    if [ -f ${PART} ] && [ "$(wc -c < ${PART})" -gt ${limit} ]; then code=${TOO_LARGE}; elif [ "$code" != 0 ]; then code=1; fi
    if [ "$code" != 0 ]; then rm -f ${PART}; exit "$code"; fi
    printf '\0'; ${then}`;
  const downloading = attemptDownload(host, exclusively(script), DOWNLOAD_SECONDS, ({ code }) => {
    if (code === TOO_LARGE) throw new TooLarge(url, kind);
    return code === 0;
  });
  const outcome = await during(host, host.name, `the download of ${url}`, downloading);
  return "cause" in outcome ? outcome : { printed: outcome.stdout.slice(outcome.stdout.indexOf("\0") + 1) };
}

function downloadLocally<T>(host: Host, url: string, hostError: string, work: Promise<T>): Promise<T> {
  return during(host, host.name, `the download of ${url} to this machine`, work).catch((error: unknown) => {
    if (error instanceof WrongChecksum || error instanceof TooLarge) throw error;
    throw new (error instanceof Missing ? Missing : Failure)(neitherDownloads(url, hostError, messageOf(error)));
  });
}

/** The bytes of a small text file. */
export async function fetchSmall(host: Host, installer: Installer, source: Source): Promise<Buffer> {
  if ("file" in source) return readTextBytes(source.file, source.prop);
  const onHost = await downloadOnHost(host, installer, source.url, "text", { then: sh`cat ${PART}; rm ${PART}` });
  if ("printed" in onHost) return Buffer.from(onHost.printed);
  return downloadLocally(host, source.url, onHost.cause, host.downloads.small(source.url));
}

export function localChecksum(host: Host, { file, prop }: Extract<Source, { file: string }>): Promise<string> {
  return host.downloads.checksumOf(file).catch((error: unknown) => {
    throw unreadable(file, prop, error);
  });
}

/** Puts a file at `path` in the staging folder, after running `first`. It gets that name only once its checksum is right. */
export async function transfer(
  host: Host,
  installer: Installer,
  source: Source,
  checksum: string,
  path: string,
  kind: DownloadKind,
  first: readonly Script[] = [],
): Promise<"uploaded" | "downloaded"> {
  const nameIfRight = sh`sum=$(sha256sum < ${PART} | cut -c1-64); printf %s "$sum"
    if [ "$sum" = ${checksum} ]; then ${flush(PART)}; mv ${PART} ${path}; else rm -f ${PART}; fi`;
  const requireRight = (actual: string): void => {
    if (actual !== checksum) throw new WrongChecksum(nameOf(source), actual, checksum);
  };
  // The verified file on this machine.
  let file: string;
  if ("file" in source) {
    requireRight(await localChecksum(host, source));
    file = source.file;
  } else {
    const onHost = await downloadOnHost(host, installer, source.url, kind, { first, then: nameIfRight });
    if ("printed" in onHost) {
      requireRight(onHost.printed);
      return "downloaded";
    }
    file = await downloadLocally(host, source.url, onHost.cause, host.downloads.verified(checksum, source.url, kind));
  }
  await host.run(exclusively(clearPart(first)), DOWNLOAD_SECONDS);
  await during(host, host.name, `the upload of ${nameOf(source)}`, host.upload(PART, createReadStream(file)));
  requireRight(await host.run(nameIfRight, DOWNLOAD_SECONDS));
  return "uploaded";
}
