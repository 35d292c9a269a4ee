import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { endProcesses, parsePids, readIfThere } from "./processes";
import { capture } from "./run";
import { LAB } from "./state";
import { waitFor } from "./wait";

const ROOT = "/sys/fs/cgroup";

export interface Cgroup {
  /** Where the hierarchy is mounted, on the machine and in the host alike. */
  hierarchy: string;
  dir: string;
}

const cgroupName = (host: string): string => `${LAB}.${host}`;
const lines = (text: string): string[] => text.split("\n").filter(Boolean);

/** Makes the host a cgroup in every hierarchy. */
export function makeCgroups(host: string): Cgroup[] {
  const parents = existsSync(join(ROOT, "cgroup.controllers")) ? [unifiedRoot()] : ownCgroups();
  return parents.map(({ hierarchy, dir: parent }) => {
    const dir = join(parent, cgroupName(host));
    mkdirSync(dir, { recursive: true });
    // A new v1 cpuset is empty, and takes no process until it is filled.
    for (const file of ["cpuset.cpus", "cpuset.mems"]) {
      if (existsSync(join(parent, file))) writeFileSync(join(dir, file), readFileSync(join(parent, file)));
    }
    return { hierarchy, dir };
  });
}

/** On pure cgroup v2, only the root may both hold processes and hand controllers down. */
function unifiedRoot(): Cgroup {
  const controllers = readFileSync(join(ROOT, "cgroup.controllers"), "utf8");
  writeFileSync(join(ROOT, "cgroup.subtree_control"), controllers.replace(/\w+/g, "+$&"));
  return { hierarchy: ROOT, dir: ROOT };
}

/** This process's place in each hierarchy, so that its limits hold for the hosts too. */
function ownCgroups(): Cgroup[] {
  const memberships = lines(readFileSync("/proc/self/cgroup", "utf8")).map((line) => line.split(":"));
  return lines(readFileSync("/proc/self/mountinfo", "utf8")).flatMap((line) => {
    const [, , , mountRoot = "", hierarchy = ""] = line.split(" ");
    const [type, , options = ""] = line.split(" - ")[1]?.split(" ") ?? [];
    if (!type?.startsWith("cgroup") || dirname(hierarchy) !== ROOT) return [];
    const membership = memberships.find(([, controllers = ""]) =>
      type === "cgroup2" ? controllers === "" : options.split(",").includes(controllers.replace(/,.*/, "")),
    );
    if (!membership) return [];
    return [{ hierarchy, dir: join(hierarchy, relative(mountRoot, membership.slice(2).join(":"))) }];
  });
}

export function runsInHost(pid: number, host: string): boolean {
  return readIfThere(`/proc/${pid}/cgroup`).split(/[/\n]/).includes(cgroupName(host));
}

/** The cgroups of a host and all below them, deepest first. `host` may be the pattern `*`. */
export async function findCgroups(host: string): Promise<string[]> {
  const top = `*/${cgroupName(host)}`;
  const find = ["find", ROOT, "-depth", "-type", "d", "(", "-path", top, "-o", "-path", `${top}/*`, ")"];
  // find also fails when a cgroup vanishes under it, which is no matter here.
  return lines((await capture(find)).stdout);
}

/** Ends every process of a host, and removes its cgroups. `host` may be the pattern `*`. */
export async function removeCgroups(host: string): Promise<void> {
  await endProcesses(cgroupName(host), async () =>
    (await findCgroups(host)).flatMap((dir) => parsePids(readIfThere(join(dir, "cgroup.procs")))),
  );
  await waitFor(`the cgroups ${cgroupName(host)} to go`, async () => {
    const dirs = await findCgroups(host);
    return dirs.length === 0 || (await capture(["xargs", "-0", "rmdir"], { input: dirs.join("\0") })).code === 0;
  });
}
