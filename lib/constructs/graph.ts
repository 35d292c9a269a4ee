import { addAccess } from "./access";
import { Blocks, type GraphInput } from "./blocks";
import { addMembership } from "./membership";
import { addRollout } from "./rollout";

/** machines → membership → preflight → bootstrap → steps… → ready → credentials → kubeconfig */
export function buildGraph(input: GraphInput): Blocks {
  const blocks = new Blocks(input);
  addMembership(blocks);
  addRollout(blocks);
  addAccess(blocks);
  return blocks;
}
