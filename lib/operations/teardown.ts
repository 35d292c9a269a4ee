import { Failure } from "../local/failure";
import { howToAllow, isAllowed } from "../local/overrides";
import { leaveNote, notesOn, terraformArguments } from "../local/run";
import { waitFor } from "../local/wait";

// Terraform does not tell a destroy action whether the whole stack is going. A destroy that targets one machine also
// takes the whole membership along, and must not uninstall the cluster.

/** Runs when the resource that depends on nothing is destroyed, which only a whole destroy does. */
export function noteDestroyIntent(id: string): void {
  leaveNote("destroy", id);
}

/** Covers a destroy that is tried again, when the intent is no longer in state. */
export function isPlainDestroy(args: readonly string[]): boolean {
  const command = args.find((arg) => ["plan", "apply", "destroy"].includes(arg));
  const destroys = command === "destroy" || args.some((arg) => /^--?destroy(=true)?$/.test(arg));
  return destroys && !args.some((arg) => /^--?(target|exclude)/.test(arg));
}

export function isWholeDestroy(id: string): boolean {
  return notesOn("destroy").includes(id) || isAllowed("destroy") || isPlainDestroy(terraformArguments());
}

/** Runs before any node leaves in a destroy, and stops one that is not whole. */
export async function guardDestroy(id: string): Promise<void> {
  const doubt = await waitFor({ subject: id, seconds: 10 }, () =>
    Promise.resolve(isWholeDestroy(id) ? undefined : "a sign that the whole stack is being destroyed"),
  );
  if (doubt === undefined) return;
  throw new Failure(
    `${id}: this destroy is targeted, but Terraform would take every node of the cluster along. No node was removed. To remove one ` +
      `machine, take its node off the list and deploy. To uninstall the whole cluster, ${howToAllow("destroy")}.`,
  );
}
