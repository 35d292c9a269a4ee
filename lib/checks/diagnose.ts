import pLimit from "p-limit";
import { HOSTS_AT_ONCE } from "../cluster/client";
import type { Context } from "../cluster/context";
import type { NodePlan } from "../facts/plan";
import { type KubeNode, type Lease, LEASES, NODES } from "../k3s/objects";
import type { ServiceStatus } from "../k3s/service";
import { byName } from "../local/lists";
import type { NodeSpec } from "../spec/cluster";
import { settledStatus } from "./add-ons";
import { awaitPass, type Check, failedIf, PASS } from "./check";
import { checkKubelet, checkNode, checkService } from "./node-health";

/** The health of a node that no one has touched. One whose service is up gets `seconds` to settle. */
export async function diagnose(
  context: Context,
  node: NodeSpec,
  seconds: number,
  seen?: ServiceStatus,
): Promise<Check> {
  const first = await settledStatus(context, node, seen);
  if (first.state !== "active") return failedIf(`the service is ${first.state}`);
  const expected = { mayLackNetwork: context.bringsOwnNetwork };
  let looks = 0;
  return awaitPass(context, { subject: node.name, seconds, atFirst: "checking its health" }, async () =>
    checkNode(context, node, looks++ === 0 ? first : await settledStatus(context, node), expected),
  );
}

/** Those of the plans whose agents are healthy, by their facts and by one list of the Nodes and one of the Leases. */
async function healthyAgents({ cluster, bringsOwnNetwork }: Context, plans: readonly NodePlan[]): Promise<NodePlan[]> {
  // A command plans its agents before it restarts the servers, so their facts are old.
  const agents = plans.filter(({ node, request }) => node.role === "agent" && !request);
  if (agents.length < 2) return [];
  const [nodes, leases] = await cluster.withApi((api) =>
    Promise.all([api.list<KubeNode>(NODES).then(byName), api.list<Required<Lease>>(LEASES).then(byName)]),
  );
  const expected = { mayLackNetwork: bringsOwnNetwork };
  return agents.filter(
    ({ node: { name }, facts: { service } }) =>
      !checkService(service, expected) && !checkKubelet(nodes.get(name), leases.get(name), service, expected),
  );
}

/** The health of nodes that have just been planned. `diagnoseOne` gets those that are not plainly healthy agents. */
export async function diagnoseAll(
  context: Context,
  plans: readonly NodePlan[],
  diagnoseOne: (node: NodeSpec) => Promise<Check>,
): Promise<Check[]> {
  const healthy = new Set(await healthyAgents(context, plans).catch(() => []));
  return pLimit(HOSTS_AT_ONCE).map(plans, (plan) => (healthy.has(plan) ? PASS : diagnoseOne(plan.node)));
}
