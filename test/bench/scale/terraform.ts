import { statSync } from "node:fs";
import { join } from "node:path";
import { emptyRunner } from "../../e2e/support/runner";
import type { Costs } from "./cost";
import { measuredScript, measuredTerraform } from "./programs";
import type { Shape } from "./synth";

/** Takes a new project in `dir` from synth to a plan with no changes. */
export function throughTerraform(shape: Shape, size: number, dir: string): Costs {
  const stackDir = join(dir, "cdktf.out/stacks/main");
  const synth = measuredScript("synth.ts", [shape, size], dir);
  emptyRunner(stackDir);
  measuredTerraform(["init"], stackDir);
  const first = measuredTerraform(["plan", "-out=first.tfplan"], stackDir);
  const apply = measuredTerraform(["apply", "first.tfplan"], stackDir);
  const stateKiB = statSync(join(dir, "terraform.main.tfstate")).size / 1024;
  return {
    ...synth,
    "first plan": first,
    "apply (simulated)": { ...apply, stateKiB },
    "no-change plan": measuredTerraform(["plan", "-detailed-exitcode"], stackDir),
  };
}
