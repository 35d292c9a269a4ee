import { resolveNodes } from "../spec/cluster";
import type { Description } from "../spec/description";
import { isToken } from "./tokens";

/** What is allowed, but probably not meant. */
export function warningsFor(cluster: Description): string[] {
  const warnings: string[] = [];
  if (cluster.sequential === undefined && cluster.servers.length > 1) {
    warnings.push(
      "`sequential` is not set, so a change restarts all servers at once and the API goes down. " +
        "Set `sequential: true` to change one node at a time, or `sequential: false` to accept that.",
    );
  }
  const unmarked = resolveNodes(cluster).filter((node) => isToken(node.host) && node.machineId === undefined);
  if (unmarked.length > 0) {
    const more = unmarked.length > 5 ? ` and ${unmarked.length - 5} more` : "";
    warnings.push(
      `The hosts of ${unmarked
        .slice(0, 5)
        .map((node) => node.name)
        .join(", ")}${more} come from Terraform but have no ` +
        "`machineId`, so nothing stops Terraform from replacing all of their machines at once. Set it to the machine's id.",
    );
  }
  return warnings;
}
