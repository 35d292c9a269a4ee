import { type KnownNode } from "../cluster/client";
import type { Context } from "../cluster/context";
import { hasJoined } from "../facts/observe";
import { installs, type NodePlan } from "../facts/plan";
import { ETCD_CLIENT_PORT, ETCD_PEER_PORT } from "../k3s/etcd";
import { messageOf } from "../local/errors";
import { itemsOf, supervisorPort } from "../spec/config";
import { runsApi, runsEtcd } from "../spec/roles";
import { type Check, type Finding, unknown } from "./check";
import { diagnose, diagnoseAll } from "./diagnose";
import { findAlarm, type MemberHealth, SETTLE_SECONDS, surveyEtcd, survivesStop, votersOf } from "./quorum";

export interface HealthReport {
  readonly findings: Finding[];
  readonly healthyServers: NodePlan[];
  readonly isWhole: boolean;
}

/** A restart cannot repair a server that is cut off, and one that cannot reach its peers must not begin to join. */
async function blockedPorts(
  { cluster }: Context,
  { node }: NodePlan,
  peers: readonly MemberHealth[],
  joinPort: number,
): Promise<Finding[]> {
  // The hook may be what opens the firewall.
  if (node.role !== "server" || node.hooks.beforeInstall !== undefined) return [];
  const host = cluster.host(node);
  const tryPort = (peer: MemberHealth, port: number): Promise<string | undefined> =>
    host.tunnel(peer.address, port).then(
      (tunnel) => void tunnel.destroy(),
      (error: unknown) => `${peer.node} (${messageOf(error)})`,
    );
  const ports = [runsEtcd(node.config) ? ETCD_PEER_PORT : ETCD_CLIENT_PORT, joinPort];
  const attempts = peers.flatMap((peer) => ports.map((port) => tryPort(peer, port)));
  const blocked = (await Promise.all(attempts)).filter(Boolean);
  const text = `it is cut off from ${blocked.join(", ")}. Check the network and the firewalls between the servers.`;
  return blocked.length === 0 ? [] : [{ node: node.name, text }];
}

/** etcd knows a member by its address, and one that comes up at another never gets ready. */
function movedMembers(plans: readonly NodePlan[], members: readonly MemberHealth[]): Finding[] {
  return plans.flatMap(({ node, facts, wanted }): Finding[] => {
    const member = members.find(({ name }) => name === facts.memberName);
    // With two addresses, which one etcd takes differs between releases.
    const addresses = wanted.config["node-ip"] === undefined ? facts.addresses : itemsOf(wanted.config["node-ip"]);
    if (!member || !hasJoined(facts) || addresses.length === 0 || addresses.includes(member.address)) return [];
    const text = `etcd knows it at ${member.address}, and a member cannot move. Give it that address back; or take it off \`servers\`, deploy, and add it again.`;
    return [{ node: node.name, text }];
  });
}

/** Members that are down and that this deploy will not touch: those of paused servers, and of no listed server. */
function downMembers(servers: readonly KnownNode[], members: readonly MemberHealth[], restarting: string): Finding[] {
  const listed = (member: MemberHealth): KnownNode | undefined => servers.find(({ name }) => name === member.node);
  const afterRepairs = members.map((member) =>
    listed(member) && !listed(member)!.paused ? { ...member, fault: undefined } : member,
  );
  const hasRoom = votersOf(members).length <= 2 || survivesStop(afterRepairs, restarting);
  return afterRepairs.flatMap((member): Finding[] => {
    if (member.fault === undefined || (listed(member) && hasRoom)) return [];
    const advice = listed(member)
      ? "Bring it back, or remove it from `servers`."
      : "It is not in `servers`: take it out with `kubectl delete node`, or list it.";
    const text = `it is down (${member.fault}), so restarting another server would put etcd's majority at risk. ${advice}`;
    return [{ node: member.node, text }];
  });
}

/**
 * An unhealthy node stops a deploy that would restart healthy ones, unless the deploy changes that node too. A node that
 * cannot be checked stops any restart.
 */
export async function checkHealth(context: Context, plans: readonly NodePlan[]): Promise<HealthReport> {
  const joined = plans.filter(({ facts }) => hasJoined(facts));
  const checks = await diagnoseAll(context, joined, (node) =>
    diagnose(context, node, SETTLE_SECONDS).catch((error: unknown) => unknown(messageOf(error))),
  );
  const alarm = checks.some(({ outcome }) => outcome !== "pass") ? await findAlarm(context.cluster) : undefined;
  if (alarm) return { findings: [{ node: context.id, text: alarm.message }], healthyServers: [], isWhole: false };
  const serversThat = (outcome: Check["outcome"]): NodePlan[] =>
    joined.filter(({ node }, i) => node.role === "server" && checks[i]!.outcome === outcome);
  const healthyServers = serversThat("pass");
  const disturbed = joined.filter(({ action }, i) => action.kind === "restart" && checks[i]!.outcome === "pass");
  const restartsAny = joined.some(({ action }) => action.kind === "restart");
  // With the API down, agents cannot be checked until this deploy has repaired the servers.
  const isOutage = serversThat("fail").length > 0 && !healthyServers.some(({ node }) => runsApi(node.config));
  const findings: Finding[] = [];
  const needPeers = plans.filter(({ action }) => action.kind === "join");
  for (const [i, plan] of joined.entries()) {
    const { node, action } = plan;
    const check = checks[i]!;
    if (check.outcome === "pass") continue;
    const refuse = (text: string): void => void findings.push({ node: node.name, text });
    if (check.outcome === "unknown") {
      const text = `its health could not be checked: ${check.saw}`;
      const awaitsRepair = isOutage && (node.role === "agent" || !runsApi(node.config));
      if (restartsAny && !awaitsRepair) refuse(`${text}.`);
      else context.log.info(node.name, text);
    } else if (action.kind === "restart" || disturbed.length === 0) {
      if (action.kind === "restart") needPeers.push(plan);
      context.log.warn(node.name, `it is unhealthy: ${check.saw}`);
    } else {
      refuse(
        `it is unhealthy (${check.saw}), and this deploy would restart healthy nodes. Repair it, remove it, or set \`paused: true\` on it.`,
      );
    }
  }

  const via = healthyServers.find(({ facts }) => facts.datastore === "etcd");
  const restarting = disturbed.find(({ facts }) => facts.datastore === "etcd");
  if (via && plans.some((plan) => plan.node.role === "server" && installs(plan))) {
    const members = await surveyEtcd(context.cluster, via.node);
    const peers = members.filter(({ node }) => healthyServers.some((plan) => plan.node.name === node));
    const joinPort = supervisorPort(via.facts.settings);
    findings.push(...(await Promise.all(needPeers.map((plan) => blockedPorts(context, plan, peers, joinPort)))).flat());
    findings.push(...movedMembers(plans, members));
    if (restarting) findings.push(...downMembers(context.cluster.servers, members, restarting.node.name));
  }
  return { findings, healthyServers, isWhole: serversThat("fail").length === 0 };
}
