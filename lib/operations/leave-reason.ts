import { readFileSync } from "node:fs";
import { Failure } from "../local/failure";
import { type Member, type Wanted, WANTED_LOCAL, wantedSchema } from "../spec/input";

/** Terraform runs a destroy action in more cases than a user means. */
export type LeaveReason =
  | "destroyed"
  | "unlisted"
  /** The name is still wanted, and its machine is being made anew. */
  | "rebuilt"
  /** Under `Replace`, its slot has a new node. */
  | "superseded"
  | "strategy changed"
  | "only machineId";

export function leaveReason({ node }: Member, wanted: Wanted, isWholeDestroy: boolean): LeaveReason {
  if (isWholeDestroy) return "destroyed";
  const now = wanted.nodes.find(({ name, slot }) => (slot ?? name) === (node.slot ?? node.name));
  if (now?.role !== node.role) return "unlisted";
  if (now.slot !== node.slot) return "strategy changed";
  if (now.name !== node.name) return "superseded";
  return now.hasMachineId && node.machineId !== undefined ? "rebuilt" : "only machineId";
}

/** A destroy action sees only its stored input, so it reads the present wishes from the synthesized stack. */
export function readWanted(id: string): Wanted {
  try {
    const { locals } = JSON.parse(readFileSync("cdk.tf.json", "utf8")) as { locals: Record<string, string> };
    return wantedSchema.parse(JSON.parse(locals[`${id}_${WANTED_LOCAL}`]!));
  } catch {
    throw new Failure(
      `${id}: no node was removed, since cdk.tf.json in ${process.cwd()} does not describe this cluster. Synthesize the stack as JSON, and keep the file's name.`,
    );
  }
}
