import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { File } from "@cdktf/provider-local/lib/file";
import { TerraformResource } from "cdktf";
import type { Construct } from "constructs";
import type { Machine } from "../../../lib";
import { removeHost } from "../../lab";
import { hostNames } from "../../lab/inventory";
import { sample } from "./workloads";

const LAB = [
  process.execPath,
  resolve(__dirname, "../../../node_modules/tsx/dist/cli.mjs"),
  resolve(__dirname, "../../lab/cli.ts"),
];

/** A lab host that Terraform makes and destroys, and whose address it learns only then, as with a cloud's machine. */
export function labMachine(scope: Construct, name: string, image = "one"): Machine {
  const lease = new File(scope, `lease-${name}`, { filename: `leases/${name}`, content: name });
  const machine = new TerraformResource(scope, `machine-${name}`, {
    terraformResourceType: "terraform_data",
    dependsOn: [lease],
  });
  const lab = (verb: string): string[] => ["sh", "-c", `"$@" > "${name}.json"`, "sh", ...LAB, "host", verb];
  machine.addOverride("triggers_replace", image);
  machine.addOverride("provisioner", [
    { "local-exec": { interpreter: lab("add"), command: name } },
    { "local-exec": { when: "destroy", interpreter: lab("remove"), command: name } },
  ]);
  const address = new TerraformResource(scope, `address-${name}`, { terraformResourceType: "terraform_data" });
  const id = machine.getStringAttribute("id");
  // The path is unknown until the machine exists, which puts off reading it.
  address.addOverride("input", `\${try(jsondecode(file("${name}.json\${substr(${id}, 0, 0)}")).host, "")}`);
  address.addOverride("triggers_replace", id);
  address.addOverride("lifecycle", { ignore_changes: ["input"] });
  return { host: address.getStringAttribute("output"), machineId: id };
}

/**
 * Terraform runs no provisioner for a block that has left the configuration, but it does have the provider delete the
 * machine's lease file. This removes a host as soon as that happens. Call the result to stop.
 */
export function reapMachines(stackDir: string): () => Promise<unknown> {
  const isGone = (name: string): boolean => !existsSync(join(stackDir, "leases", name));
  return sample(() => Promise.all(hostNames().filter(isGone).map(removeHost)));
}
