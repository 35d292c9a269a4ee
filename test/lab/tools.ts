import { cpSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { cached, condaEnv } from "./cache";
import { REPO_DIR } from "./state";

const PACKAGES = [
  "terraform=1.15.5",
  "opentofu=1.11.5",
  "kubernetes-client=1.33",
  "terraform-provider-null=3.2.4",
  "terraform-provider-local=2.6.1",
];

/** Returns the environment in which terraform, tofu, kubectl and cdktf work with no network. */
export async function prepareTools(): Promise<NodeJS.ProcessEnv> {
  const tools = await condaEnv("tools", PACKAGES);
  const providers = await cached("providers", (dir) => {
    // Terraform and OpenTofu each file a provider under a source address of their own.
    const source = join(tools, "plugins", "registry.terraform.io");
    for (const namespace of ["registry.terraform.io", "registry.opentofu.org"]) {
      cpSync(source, join(dir, "mirror", namespace), { recursive: true, dereference: true });
    }
    const mirror = `filesystem_mirror {\n    path = "${join(dir, "mirror")}"\n  }`;
    writeFileSync(join(dir, "cli.tfrc"), `provider_installation {\n  ${mirror}\n}\n`);
  });
  return {
    PATH: [join(tools, "bin"), join(REPO_DIR, "node_modules", ".bin"), process.env.PATH].join(delimiter),
    TF_CLI_CONFIG_FILE: join(providers, "cli.tfrc"),
    // `cdktf deploy` runs `providers lock`, which ignores the mirror of the configuration file.
    TF_CLI_ARGS_providers_lock: `-fs-mirror=${join(providers, "mirror")}`,
    CHECKPOINT_DISABLE: "1",
  };
}
