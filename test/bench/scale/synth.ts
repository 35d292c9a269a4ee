// Synthesizes three servers and one pool into ./cdktf.out, and prints what that cost. Arguments: SHAPE AGENTS
import { App, ref, TerraformLocal, TerraformResource, TerraformStack, Token } from "cdktf";
import { K3sCluster, type K3sNodeProps } from "../../../lib";
import { peakMiB, timeOf } from "./cost";

/** Where the agents' addresses come from. `bare` has no cluster, and shows what Terraform itself costs. */
export type Shape = "literal" | "counted" | "separate" | "bare";

type Machine = Pick<K3sNodeProps, "host" | "machineId">;

function addData(stack: TerraformStack, name: string, settings: Record<string, unknown>): void {
  const resource = new TerraformResource(stack, name, { terraformResourceType: "terraform_data" });
  for (const [key, value] of Object.entries(settings)) resource.addOverride(key, value);
}

/** As with a cloud's machine, its address and its id are unknown until it exists. */
function machineAt(stack: TerraformStack, address: string): Machine {
  const attribute = (name: string): string => Token.asString(ref(`terraform_data.${address}.${name}`, stack));
  return { host: attribute("output"), machineId: attribute("id") };
}

function machinesFor(stack: TerraformStack, shape: Shape, names: readonly string[]): Machine[] {
  if (shape === "literal") return names.map((name) => ({ host: `${name}.invalid` }));
  if (shape === "counted") {
    addData(stack, "web", { count: names.length, input: "web-${count.index + 1}.invalid" });
    return names.map((_, i) => machineAt(stack, `web[${i}]`));
  }
  for (const name of names) addData(stack, name, { input: `${name}.invalid` });
  return names.map((name) => machineAt(stack, name));
}

function synth(shape: Shape, size: number): void {
  const app = new App();
  const stack = new TerraformStack(app, "main");
  const names = Array.from({ length: size }, (_, i) => `web-${i + 1}`);
  if (shape === "bare") {
    // Each instance stores about as much as a node's membership does.
    const inputs = Object.fromEntries(names.map((name) => [name, name.padEnd(600, ".")]));
    addData(stack, "web", { for_each: new TerraformLocal(stack, "inputs", inputs).expression, input: "${each.value}" });
  } else {
    const agents = machinesFor(stack, shape, names).map((machine, i) => ({ name: names[i]!, ...machine }));
    new K3sCluster(stack, "prod", {
      version: "v1.33.4+k3s1",
      sequential: true,
      ssh: { user: "ubuntu", privateKeyFile: "id_ed25519" },
      servers: [1, 2, 3].map((i) => ({ name: `cp-${i}`, host: `cp-${i}.invalid` })),
      agentPools: [{ name: "web", agents, labels: { tier: "web" }, rollout: { maxUnavailable: "10%" } }],
    });
  }
  app.synth();
}

const [shape, size] = process.argv.slice(2);
console.log(JSON.stringify({ synth: { ...timeOf(() => synth(shape as Shape, Number(size))), peakMiB: peakMiB() } }));
