import { overlayConfigs } from "../k3s/config-files";
import { type Config, effectiveValue, SHARED_KEYS } from "../spec/config";
import { compareVersions, minorOf, oldestVersion } from "../spec/version";
import type { Sighting } from "./fleet";
import { currentVersion } from "./node/decide";
import { hasJoined } from "./node/observe";
import { installs, type NodePlan } from "./node/plan";
import { versionStep } from "./node/rules";

// What can be told only from all hosts' facts together.

export interface Finding {
  readonly node: string;
  readonly text: string;
}

/** Under `Replace`, new servers take over the old ones' data, so the same steps are allowed as in place. */
export function generationStep(plans: readonly NodePlan[], old: readonly Sighting[]): Finding[] {
  const current = oldestVersion(old.flatMap(({ facts }) => currentVersion(facts) ?? []));
  return plans
    .filter(({ node, action }) => node.role === "server" && action.kind === "join")
    .flatMap(({ node, wanted }) => versionStep(current, wanted.version).map((text) => ({ node: node.name, text })));
}

function finalVersion(plan: NodePlan): string | undefined {
  return plan.action.kind === "hold" ? currentVersion(plan.facts) : plan.wanted.version;
}

/** Kubernetes's rules for the versions that would stand side by side after the deploy. */
export function versionSkew(plans: readonly NodePlan[]): Finding[] {
  const servers = plans.filter(({ node }) => node.role === "server").flatMap((plan) => finalVersion(plan) ?? []);
  const oldest = oldestVersion(servers);
  if (oldest === undefined) return [];
  const newestMinor = Math.max(...servers.map(minorOf));
  return plans.flatMap((plan): Finding[] => {
    const version = finalVersion(plan);
    if (version === undefined) return [];
    const { name: node, role } = plan.node;
    // Going back a patch passes through agents that are a patch ahead, so only those that change are held to it.
    const leads =
      installs(plan) && version !== currentVersion(plan.facts)
        ? compareVersions(version, oldest) > 0
        : minorOf(version) > minorOf(oldest);
    if (role === "agent" && leads) {
      return [{ node, text: `${version} would be newer than a server's ${oldest}. Upgrade all servers first.` }];
    }
    const lag = role === "server" ? 1 : minorOf(version) < 25 ? 2 : 3;
    if (newestMinor - minorOf(version) <= lag) return [];
    return [
      {
        node,
        text: `${version} would be too far behind the servers' v1.${newestMinor}. Bring it to v1.${newestMinor - lag} first.`,
      },
    ];
  });
}

/** All hosts that have joined must have joined the same cluster. */
export function strangers(plans: readonly Sighting[], sawAllServers: boolean): Finding[] {
  const joined = plans.filter(({ facts }) => hasJoined(facts) && facts.authority !== undefined);
  // A first server that lost its disk can have founded a cluster of its own, so the larger one counts.
  const sizeOf = ({ facts }: Sighting): number =>
    joined.filter((other) => other.facts.authority === facts.authority).length;
  const [reference] = joined.filter(({ node }) => node.role === "server").sort((a, b) => sizeOf(b) - sizeOf(a));
  if (!reference && !sawAllServers) return [];
  const text = reference
    ? `it belongs to another cluster than ${reference.node.name} does. Check \`host\`, or uninstall k3s there.`
    : "it belongs to a cluster, but every listed server is empty. Check the servers' `host`, restore a snapshot, or uninstall k3s on this agent.";
  return joined
    .filter(({ facts }) => facts.authority !== reference?.facts.authority)
    .map(({ node }) => ({ node: node.name, text }));
}

/** k3s turns a joining server away unless it agrees with the running ones on the shared keys. */
export function unwelcomeJoiners(plans: readonly NodePlan[], old: readonly Sighting[]): Finding[] {
  const running = [...old, ...plans].find(({ node, facts }) => node.role === "server" && hasJoined(facts));
  const compared = (config: Config, key: string): string => {
    const value = effectiveValue(config, key);
    return key === "disable" ? String(value.includes("servicelb")) : value;
  };
  return plans
    .filter(({ node, action }) => node.role === "server" && action.kind === "join")
    .flatMap(({ node, wanted, facts }): Finding[] => {
      const own = overlayConfigs([wanted.config, ...facts.otherDropIns]);
      const keys = SHARED_KEYS.filter((key) => running && compared(own, key) !== compared(running.facts.settings, key));
      const text = `it cannot join while ${keys.join(", ")} differs from the running servers'. Change that in one deploy, and add servers in another.`;
      return keys.length === 0 ? [] : [{ node: node.name, text }];
    });
}

/** v1.34 brings etcd 3.6, for which etcd asks that 3.5.26 has run first. */
export function skipsEtcdStep({ node, facts, wanted, action }: NodePlan): boolean {
  const current = currentVersion(facts);
  if (node.role !== "server" || facts.datastore !== "etcd" || action.kind !== "restart" || current === undefined) {
    return false;
  }
  return minorOf(wanted.version) === 34 && compareVersions(current, "v1.33.7+k3s3") < 0;
}
