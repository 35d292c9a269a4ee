import { uninstall } from "../k3s/uninstall";
import { Failure, messageOf } from "../local/failure";
import { log } from "../local/log";
import { projectDirOf } from "../local/project";
import type { Member } from "../spec/input";
import { ConnectionError } from "../ssh/connect";
import { HostKeyChanged } from "../ssh/host-keys";
import { Fleet } from "./fleet";
import { leaveReason, readWanted } from "./leave-reason";
import { Lock } from "./lock";
import { runHook } from "./node/hooks";
import type { Facts } from "./node/observe";
import { isWholeDestroy } from "./teardown";
import { withdraw } from "./withdraw";

/** A host that is leaving has long booted, so it gets less time than a new one. */
const REACH_SECONDS = 15;

/** The host's facts, if it answers and its record bears this node's name and cluster. */
async function ownHost(fleet: Fleet, { node, id }: Member): Promise<Facts | undefined> {
  try {
    if (node.paused || node.host === "") throw new ConnectionError(node.paused ? "it is paused" : "it has no address");
    await fleet.host(node).reach(Math.min(REACH_SECONDS, node.ssh.connectTimeoutSeconds ?? REACH_SECONDS));
  } catch (error) {
    if (!(error instanceof ConnectionError || error instanceof HostKeyChanged)) throw error;
    log(node.name, `warning: its host is left as it is: ${messageOf(error).split(". ")[0]}`);
    return undefined;
  }
  const facts = await fleet.observe(node);
  if (facts.record?.node === node.name && facts.record.cluster === id) return facts;
  log(node.name, "its host holds no k3s that this cluster installed, and is left as it is");
  return undefined;
}

async function uninstallHost(fleet: Fleet, member: Member, facts: Facts): Promise<void> {
  const { node, beforeUninstall, nodeTimeoutSeconds } = member;
  const host = fleet.host(node);
  await runHook(host, { ...node, hooks: { beforeUninstall }, rollout: { nodeTimeoutSeconds } }, "beforeUninstall");
  const kept = await uninstall(host, facts);
  log(node.name, `uninstalled${kept.length > 0 ? `; kept ${kept.join(" and ")}` : ""}`);
}

/** The destroy action of one node's membership. */
export async function leave(member: Member): Promise<void> {
  const { id, node } = member;
  const wanted = readWanted(id);
  const reason = leaveReason(member, wanted, isWholeDestroy(id));
  if (reason === "only machineId") return log(node.name, "it is still the same machine; nothing to do");
  if (reason === "destroyed" && wanted.removalPolicy === "Retain")
    return log(node.name, 'left as it is, by removalPolicy: "Retain"');

  const fleet = new Fleet(id, projectDirOf(wanted.project), member.servers);
  try {
    const facts = await ownHost(fleet, member);
    if (reason !== "destroyed") {
      const lock = await Lock.forRollout(fleet);
      await withdraw({ fleet, member, wanted, reason, isReachable: facts !== undefined }).finally(() => lock.release());
    }
    if (facts) await uninstallHost(fleet, member, facts);
  } catch (error) {
    throw new Failure(`${node.name} was not removed: ${messageOf(error)}`, { cause: error });
  } finally {
    fleet.close();
  }
}
