import { storedInputs } from "../local/state";
import { type Member, membershipNames, parseMember } from "../spec/input";

/**
 * Every node that Terraform's state holds for the cluster. Under `Replace` this is the only place that still knows the
 * old machines: they have left the configuration, and stay in state until their successors are in.
 */
export async function storedMembers(id: string): Promise<Member[]> {
  return (await storedInputs(id, Object.values(membershipNames(id)))).map(parseMember);
}
