import { copySnapshot, newestSnapshot, saveSnapshot } from "../k3s/snapshots";
import { Failure, messageOf } from "../local/failure";
import { log } from "../local/log";
import type { Sighting } from "./cluster-rules";
import type { Deploy } from "./deploy";
import { currentVersion } from "./node/decide";

/** Saves the datastore once, on the first of these servers that can. */
export async function takeSnapshot(
  { fleet, id, servers: wanted }: Deploy,
  servers: readonly Sighting[],
): Promise<void> {
  const faults: string[] = [];
  for (const { node, facts } of servers) {
    try {
      const datastore = { kind: facts.datastore as "etcd" | "sqlite", binDir: facts.binDir, config: facts.settings };
      const path = await saveSnapshot(fleet.host(node), datastore, currentVersion(facts) ?? wanted[0]!.version);
      if (wanted.some(({ name }) => name === node.name)) return log(id, `snapshot saved on ${node.name}: ${path}`);
      // Under `Replace`, that server's machine is about to go.
      const heir = wanted[0]!;
      return log(
        id,
        `snapshot saved on ${heir.name}: ${await copySnapshot(fleet.host(node), path, fleet.host(heir), heir.config)}`,
      );
    } catch (error) {
      faults.push(`${node.name}: ${messageOf(error)}`);
    }
  }
  throw new Failure(faults.join("\n"));
}

/** Such as "/var/lib/… on cp-1": our newest snapshot of `version`, on any server that answers. */
export async function findSnapshot({ fleet, servers }: Deploy, version: string): Promise<string | undefined> {
  const found = await Promise.all(
    servers.map(async (server) => {
      const path = await fleet
        .recall(server)
        .then(({ settings }) => newestSnapshot(fleet.host(server), settings, version))
        .catch(() => undefined);
      return path === undefined ? [] : [{ name: path.replace(/.*\//, ""), place: `${path} on ${server.name}` }];
    }),
  );
  return found.flat().sort((a, b) => b.name.localeCompare(a.name))[0]?.place;
}
