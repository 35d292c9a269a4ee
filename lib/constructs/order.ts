import { widthOf } from "../spec/cluster";
import type { Description } from "../spec/description";
import type { Addresses } from "./addresses";

/** For each step's address, the addresses that it waits for. */
export function stepOrder(cluster: Description, addresses: Addresses): Map<string, string[]> {
  const sequential = cluster.sequential ?? false;
  const order = new Map<string, string[]>();

  /** Lays steps out in `width` chains that each start after `before`, and returns the chains' ends. */
  const chain = (steps: string[], width: number, before: string[]): string[] => {
    steps.forEach((step, i) => order.set(step, i < width ? before : [steps[i - width]!]));
    return steps.length === 0 ? before : steps.slice(-width);
  };
  const steps = (kind: "node" | "pool", items: readonly { name: string }[]): string[] =>
    items.map((item) => addresses.step(kind, item));

  const { servers, agents, agentPools } = cluster;
  const serverWidth = sequential || cluster.upgradeStrategy === "Replace" ? 1 : servers.length;
  const lastServers = chain(steps("node", servers), serverWidth, [addresses.bootstrap]);
  const lastAgents = chain(steps("node", agents), widthOf(cluster.rollout, sequential, agents.length), lastServers);
  chain(steps("pool", agentPools), sequential ? 1 : agentPools.length, sequential ? lastAgents : lastServers);
  return order;
}
