import { existsSync, readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Running } from "../../e2e/support/project";
import { pathOnDisk } from "../../lab";

// The product has no hook for tests, so a step is known by a line of the log or by what it leaves on a host's disk.

export interface Step {
  readonly name: string;
  readonly host: string;
  /** Resolves when the deploy gets there, and fails if it ends first. */
  reached(deploy: Running): Promise<void>;
}

const STATE = "/var/lib/cdktf-k3s";

function textOf(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** Is reached when what `look` gives for the file first changes to something truthy. */
function onDisk(host: string, name: string, file: string, look: (path: string) => unknown = existsSync): Step {
  const reached = async ({ done }: Running): Promise<void> => {
    const path = pathOnDisk(host, file);
    let isOver = false;
    void done.then(() => (isOver = true));
    for (let before = look(path); ; await sleep(5)) {
      const now = look(path);
      if (now && now !== before) return;
      if (isOver) throw new Error(`${host} never got to "${name}":\n${(await done).output}`);
      before = now;
    }
  };
  return { name, host, reached };
}

function logged(host: string, name: string, line: string, subject = host): Step {
  return { name, host, reached: (deploy) => deploy.says(new RegExp(`${subject} +${line}`)) };
}

function noted(host: string, name: string, event: string): Step {
  return onDisk(host, name, "/var/log/k3s-events", (path) => textOf(path).split(`${event} `).length);
}

/** The steps of a converge, a join and a leave, for one host. */
export function stepsOn(host: string) {
  const isLocked = (path: string): boolean => ((statSync(path, { throwIfNoEntry: false })?.mode ?? 1) & 1) === 0;
  return {
    staging: onDisk(host, "staging", `${STATE}/staged`),
    snapshot: logged(host, "snapshot saved", "snapshot saved", "prod"),
    cordoned: logged(host, "cordoned", "cordoned"),
    recorded: onDisk(host, "change recorded", `${STATE}/record.json`, (path) => textOf(path).includes('"change"')),
    installed: onDisk(host, "files installed", `${STATE}/installed`),
    stopping: noted(host, "stopping", "stop"),
    starting: noted(host, "starting", "start"),
    up: noted(host, "service up", "up"),
    proved: logged(host, "proved", "uncordoned"),
    joining: logged(host, "way in checked", "joining through"),
    learner: onDisk(host, "added to etcd", "/var/lib/rancher/k3s/server/db/etcd/member/wal"),
    leaving: logged(host, "leaving", "leaving the cluster"),
    forbidden: onDisk(host, "start forbidden", "/usr/local/bin/k3s", isLocked),
    removed: logged(host, "member removed", "etcd: removed the member"),
    deleted: logged(host, "Node deleted", "deleted the Node"),
  } satisfies Record<string, Step>;
}
