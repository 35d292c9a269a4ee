import { renderConfig } from "../k3s/config-files";
import { JOIN_FILE } from "../k3s/paths";
import { isOn } from "../spec/config";
import { compareVersions } from "../spec/version";
import { writeFile } from "../ssh/quote";
import type { Deploy } from "./deploy";
import { registrationTaints } from "./node/metadata";
import { joinKeys } from "./node/join";

/** Earlier releases fetch the cluster's secrets again from a `server` that is new to them, and cannot start without it. */
const IGNORES_SERVER_FROM = "v1.22.4+k3s1";

/**
 * Gives the founder a peer to join in place of `cluster-init`, once there is one. Otherwise, a founder that starts
 * without its data, as when a disk is not mounted, would found a second cluster. k3s ignores both keys while it has data.
 */
export async function disarmFounder(deploy: Deploy): Promise<void> {
  const { fleet, servers } = deploy;
  for (const server of servers.filter(({ heldBy }) => !heldBy && servers.length > 1)) {
    const { settings, record } = await fleet.recall(server);
    if (!isOn(settings["cluster-init"]) || settings.server !== undefined || !record?.proved) continue;
    if (compareVersions(record.proved.version, IGNORES_SERVER_FROM) < 0) continue;
    const peer = await fleet
      .liveServer(
        server,
        servers.map(({ name }) => name),
      )
      .catch(() => undefined);
    if (!peer) continue;
    const keys = { ...(await joinKeys(deploy, server, peer)), ...registrationTaints(server) };
    await fleet.host(server).run(writeFile(JOIN_FILE, renderConfig(keys)));
  }
}
