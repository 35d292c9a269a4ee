import { createHash } from "node:crypto";
import { TerraformStack, Testing } from "cdktf";
import { K3sCluster } from "../../lib";

export const nodes = (prefix, count, first = 1) =>
  Array.from({ length: count }, (_, i) => ({
    name: `${prefix}-${i + first}`,
    host: `${prefix}-${i + first}.example.com`,
  }));

export const BASE = { version: "v1.33.4+k3s1", sequential: true, servers: nodes("cp", 3), agents: nodes("web", 2) };

/** The JSON of a stack with one cluster, "prod". `props` may be a function of the stack. */
export function synth(props = {}, after = undefined) {
  const stack = new TerraformStack(Testing.app(), "main");
  const cluster = new K3sCluster(stack, "prod", { ...BASE, ...(typeof props === "function" ? props(stack) : props) });
  after?.(cluster, stack);
  // Testing.synth would take minutes over a large pool.
  stack.runAllValidations();
  return JSON.parse(JSON.stringify(stack.toTerraform()), (key, value) => (key === "//" ? undefined : value));
}

/** The steps, by the name after "prod_node_" or "prod_pool_". */
export function stepsOf(json) {
  const steps = Object.entries(json.resource.null_resource).filter(([name]) => /^prod_(node|pool)_/.test(name));
  return Object.fromEntries(steps.map(([name, step]) => [name.slice("prod_node_".length), step]));
}

function mapSteps(json, field) {
  return Object.fromEntries(Object.entries(stepsOf(json)).map(([name, step]) => [name, field(step)]));
}

export const linksOf = (json) =>
  mapSteps(json, (step) =>
    step.depends_on.map((address) => address.replace(/^null_resource\.prod_(node_|pool_)?/, "")),
  );
export const triggersOf = (json) => mapSteps(json, (step) => step.triggers);

/** Text that hardly compresses, and is the same each time. */
export const noise = (length) => createHash("shake256", { outputLength: length }).digest("base64").slice(0, length);
