import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import { RUN_DIR } from "./paths";

// Each release unpacks itself into `data/<hash>` at its first start, which takes about 250 MiB. k3s never deletes one.

/** Names the binary that was unpacked ahead. A reboot clears it, since a power cut can leave new files empty. */
const UNPACKED_AHEAD = `${RUN_DIR}/unpacked`;

const aheadDir = (binary: string): string => `${binary}.unpacked`;

/**
 * Has a staged binary unpack itself into a data folder of its own, so that the node need not be down for that. In the
 * real folder it would move the links `current` and `cni/*` under the running release. It is left to k3s on another
 * mount, where a move is a copy, and under SELinux, where a file's label comes from the place where it is made.
 */
export function unpackAhead(binary: string, dataDir: string): Script {
  const dir = aheadDir(binary);
  return sh`rm -rf ${[UNPACKED_AHEAD, dir]}
    at=${dataDir}/data; while [ ! -d "$at" ]; do at=$(dirname "$at"); done
    if [ ! -e /sys/fs/selinux/enforce ] && ln -f ${binary} "$at/cdktf-k3s.link" 2>/dev/null; then
      rm "$at/cdktf-k3s.link"; chmod 755 ${binary}
      # Any program of the release would do. This one rejects the flag, and so does nothing more.
      K3S_DATA_DIR=${dir} nice ${binary} kubectl --data-dir ${dir} >/dev/null 2>&1 || :
      if [ -d ${dir}/data/current/bin ]; then mkdir -p ${RUN_DIR}; echo ${binary} > ${UNPACKED_AHEAD}; else rm -rf ${dir}; fi
    fi`;
}

/** Moves what `unpackAhead` left into the data folder, and sets the links as k3s would at its start. It never fails. */
export function placeUnpacked(binary: string, dataDir: string): Script {
  const from = `${aheadDir(binary)}/data`;
  return sh`(
      read -r unpacked < ${UNPACKED_AHEAD} && [ "$unpacked" = ${binary} ] && name=$(readlink ${from}/current) || exit
      name=\${name##*/}; release=${dataDir}/data/$name
      [ ! -e "$release" ] && mkdir -p ${dataDir}/data && cd ${dataDir}/data || exit
      rm -rf cdktf-k3s.part && mv ${from}/"$name" cdktf-k3s.part && mv cdktf-k3s.part "$name" || exit
      if [ -L current ]; then rm -f previous; mv current previous; fi
      ln -s "$release" current
      for link in ${from}/cni/*; do
        own=cni/\${link##*/}
        # A plugin that is no link is the user's own.
        if [ -L "$link" ] && { [ -L "$own" ] || [ ! -e "$own" ]; }; then mkdir -p cni; ln -sf "$release/bin/cni" "$own"; fi
      done
    ) 2>/dev/null || :`;
}

const RELEASE_IN_PATH = /\/data\/([0-9a-f]{64})\b/g;

const releasesIn = (text: string): string[] => [...text.matchAll(RELEASE_IN_PATH)].map(([, hash]) => hash!);

/** Prints what `pruneUnpackedReleases` needs. */
export function listUnpacked(dataDir: string): Script {
  return sh`if cd ${dataDir}/data 2>/dev/null; then
      ls || :; printf '\0'
      ls -l current previous cni/ 2>/dev/null || :; printf '\0'
      ls -l /proc/[0-9]*/exe 2>/dev/null || :
    fi`;
}

/**
 * Deletes the unpacked releases that nothing uses, and returns how many. A pod's shim runs from the release that started
 * it. The links `current` and `cni/*` lead to the release that was unpacked last, which after a rollback is the one that
 * failed, and `previous` leads to the one before. `listing` must come from while k3s runs.
 */
export async function pruneUnpackedReleases(host: Host, dataDir: string, listing: string): Promise<number> {
  const dir = `${dataDir}/data`;
  const [names = "", links = "", programs = ""] = listing.split("\0");
  const running = releasesIn(programs);
  // k3s itself must be in the list. If it is not, the list cannot be trusted.
  if (running.length === 0) return 0;
  const needed = [...running, ...releasesIn(links)];
  const unused = names.split("\n").filter((name) => /^[0-9a-f]{64}$/.test(name) && !needed.includes(name));
  // k3s would run from a half-deleted folder. So each is first renamed to `<hash>-tmp`, which k3s clears before it unpacks.
  const steps = unused.map((name) => sh`rm -rf ${name}-tmp; mv ${name} ${name}-tmp; rm -rf ${name}-tmp`);
  if (steps.length > 0) await host.run(sh`cd ${dir}; ${steps}`);
  return unused.length;
}
