import { type ITerraformDependable, TerraformElement, TerraformStack } from "cdktf";
import type { Construct } from "constructs";

/**
 * The part of a `dependsOn` that can go into `depends_on`, which cannot name anything in another stack.
 * For such a resource, the whole stack is put after the other.
 */
export function dependenciesInStack(
  scope: Construct,
  dependsOn: readonly ITerraformDependable[],
): ITerraformDependable[] {
  const stack = TerraformStack.of(scope);
  return dependsOn.filter((dependency) => {
    if (!TerraformElement.isTerraformElement(dependency) || dependency.cdktfStack === stack) return true;
    stack.addDependency(dependency.cdktfStack);
    return false;
  });
}
