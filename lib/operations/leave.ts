import { type KubeNode, nodePath } from "../k3s/objects";
import { Failure, messageOf } from "../local/failure";
import { log } from "../local/log";
import { projectDirOf } from "../local/project";
import { type Member, parseMember, type Wanted } from "../spec/input";
import { Fleet } from "./fleet";
import { removalOf } from "./history/changes";
import { type LeaveReason, leaveReason, readWanted } from "./leave-reason";
import { requireLogins, withStoredLogins } from "./logins";
import { storedMembers } from "./members";
import { checkReady } from "./node/health";
import type { Facts } from "./node/observe";
import { ownHost, uninstallHost } from "./own-host";
import { isWholeDestroy } from "./teardown";
import { Turn } from "./turn";
import { withdraw } from "./withdraw";

/** Under `Replace`, the servers that were stored with the node may all be gone. */
async function withPresentServers(member: Member): Promise<Member> {
  if (![member.node, ...member.servers].some(({ slot }) => slot !== undefined)) return member;
  const nodes = (await storedMembers(member.id)).map(({ node }) => node);
  return { ...member, servers: nodes.filter(({ role }) => role === "server") };
}

/** A step retires its slot's old node. One that still serves here was passed over, and its machine must not go. */
async function requireSuccessor(fleet: Fleet, { node }: Member, wanted: Wanted): Promise<void> {
  const successor = wanted.nodes.find(({ slot }) => slot === node.slot)!.name;
  const fault = checkReady(await fleet.withApi((api) => api.get<KubeNode>(nodePath(successor))), true);
  if (fault !== undefined) {
    throw new Failure(`its successor ${successor} is not in yet (${fault}). Deploy the whole stack.`);
  }
}

async function leaveCluster(
  fleet: Fleet,
  member: Member,
  wanted: Wanted,
  reason: LeaveReason,
  facts: Facts | undefined,
): Promise<void> {
  if (reason === "superseded") {
    if (!facts) return;
    if (facts.record?.proved) await requireSuccessor(fleet, member, wanted);
  }
  const { node } = member;
  const staying = wanted.nodes.map(({ name }) => name);
  const withdrawal = { fleet, member, staying, isRebuild: reason === "rebuilt", isReachable: facts !== undefined };
  await Turn.take(fleet, { kind: "removal", target: node.name, time: Date.now() }, true, (turn) =>
    turn.track(removalOf(node), () => withdraw({ ...withdrawal, turn })),
  );
}

/** The destroy action of one node's membership. */
export async function leave(input: string): Promise<void> {
  const stored = parseMember(input);
  const { id, node } = stored;
  const wanted = readWanted(id);
  const reason = leaveReason(stored, wanted, isWholeDestroy(id));
  if (reason === "only machineId") return log(node.name, "it is still the same machine; nothing to do");
  if (reason === "destroyed" && wanted.removalPolicy === "Retain") {
    return log(node.name, 'left as it is, by removalPolicy: "Retain"');
  }
  if (reason === "strategy changed") {
    throw new Failure(
      `${node.name} was not removed: changing \`upgradeStrategy\` would take all the old nodes out before a new one is in. Change it back. For agents, add a new pool and then remove the old one.`,
    );
  }

  const [whole] = (await withStoredLogins(id, [stored])) as [Member];
  const member = reason === "destroyed" ? whole : await withPresentServers(whole);
  const fleet = new Fleet(id, projectDirOf(wanted.project), member.servers);
  try {
    requireLogins(member.node);
    const facts = await ownHost(fleet, member);
    if (reason !== "destroyed") await leaveCluster(fleet, member, wanted, reason, facts);
    if (facts) await uninstallHost(fleet, member, facts, wanted.wipeData);
  } catch (error) {
    throw new Failure(
      `${node.name} was not removed: ${messageOf(error)}\nIts \`ssh\`, \`hooks\` and \`rollout\` are those of the last deploy that listed it.`,
      { cause: error },
    );
  } finally {
    fleet.close();
  }
}
