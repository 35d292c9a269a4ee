import { resolveNodes } from "../spec/cluster";
import type { Description } from "../spec/description";
import { keyMeantBy } from "./config-keys";
import { isToken } from "./tokens";

/** Each of `agents` is a resource, and state keeps for each all the resources before it. */
const MAX_UNPOOLED = 30;

/** From this many resources for the machines, the state's growth with their square shows in each plan. */
const MANY_MACHINES = 100;

/** The first resource, data source or module that an expression reads. */
const ADDRESS = /(?<![\w.])(?:module|(?:data\.)?[a-z]\w*_\w+)\.[\w-]+/;

/** Warnings about props that are valid, but probably a mistake. `resolve` gives a token's Terraform expression. */
export function* warningsFor(cluster: Description, resolve: (token: string) => string): Generator<string> {
  const { sequential, servers, agents, datastore, token } = cluster;
  const nodes = resolveNodes(cluster);

  if (sequential === undefined && servers.length > 1) {
    yield (
      "`sequential` is not set, so a change restarts all servers at once and the API goes down. " +
      "Set `sequential: true` to change one node at a time, or `sequential: false` to accept that."
    );
  }

  const names = nodes.filter((node) => isToken(node.host) && node.machineId === undefined).map((node) => node.name);
  if (names.length > 0) {
    const more = names.length > 5 ? ` and ${names.length - 5} more` : "";
    yield (
      `The hosts of ${names.slice(0, 5).join(", ")}${more} come from Terraform but have no ` +
      "`machineId`, so nothing stops Terraform from replacing all of their machines at once. Set it to the machine's id."
    );
  }

  const sources = new Set(nodes.flatMap(({ host }) => (isToken(host) && ADDRESS.exec(resolve(host))?.[0]) || []));
  if (sources.size >= MANY_MACHINES) {
    yield (
      `The hosts come from ${sources.size} separate resources. The state lists all of them again for each node, so it grows with the square of the cluster. ` +
      "Make the machines with one resource that has `count`, and give each node " +
      '`host: Fn.lookup(Fn.element(machines.fqn, i), "private_ip")`. Move each machine to its index with `moved`, so that it is not made anew.'
    );
  }

  for (const key of new Set(nodes.flatMap((node) => Object.keys(node.config)))) {
    const meant = keyMeantBy(key);
    if (meant === undefined) continue;
    yield `The config key "${key}" is not known; did you mean "${meant}"? It is passed on as it is, and k3s ignores a key that it does not know, or refuses to start.`;
  }

  if (typeof datastore === "object" && token === undefined) {
    yield (
      "`datastore.endpoint` is set and `token` is not. k3s encrypts the cluster's keys in the datastore with the token, " +
      "so once all servers are lost, the datastore cannot be used again. Set `token`, and keep a copy with your backups."
    );
  }

  if (agents.length > MAX_UNPOOLED) {
    yield (
      `\`agents\` lists ${agents.length} nodes, each a Terraform resource, so plans and state grow faster than the list. ` +
      "Move them into a pool of `agentPools`, which is one resource. A node that keeps its name and settings is neither restarted nor removed."
    );
  }
}
