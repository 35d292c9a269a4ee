import { forbidStart, stopService } from "../../k3s/service";
import type { NodeSpec } from "../../spec/cluster";
import { sh } from "../../ssh/quote";
import { removeMember } from "../expel";
import type { Fleet } from "../fleet";

/**
 * Takes a server whose join failed out of etcd again. As the second of two voters it would cost the quorum each time that
 * it exits, so it is stopped only once it is out. Returns whether it had become a member.
 */
export async function backOut(fleet: Fleet, node: NodeSpec): Promise<boolean> {
  const { memberName, binDir, dataDir } = await fleet.observe(node);
  const lookups = fleet.servers
    .filter(({ name }) => name !== node.name)
    .map(async (via) => ({ via, members: await (await fleet.etcdOn(via)).members() }));
  // With no other server to ask, it is the founder.
  const found = await Promise.any(lookups).catch(() => undefined);
  const member = found?.members.find(({ name }) => name === memberName);
  if (!found || !member) return false;

  await removeMember(fleet, { ...member, node: node.name }, found.via);
  const host = fleet.host(node);
  await forbidStart(host, binDir);
  await stopService(host, "server");
  // k3s's own mark of a removed member, which it may not have lived to write. With it, the next start joins anew.
  await host.run(sh`touch ${dataDir}/server/db/etcd/tombstone`);
  return true;
}
