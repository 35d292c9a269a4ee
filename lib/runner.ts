// The program that Terraform's local-exec starts. Its one argument is a command, with a name after it for some.
import { Failure } from "./local/failure";
import { redact } from "./local/log";
import { bootstrap } from "./operations/bootstrap";
import { confirmStored, fetchCredentials } from "./operations/credentials";
import { Deploy } from "./operations/deploy";
import { leave } from "./operations/leave";
import { preflight } from "./operations/preflight";
import { ready } from "./operations/ready";
import { rollNode, rollPool } from "./operations/roll";
import { guardDestroy, noteDestroyIntent } from "./operations/teardown";
import { ARGUMENT_VARIABLE, INPUT_VARIABLE, parseMember } from "./spec/input";

const input = process.env[INPUT_VARIABLE] ?? "";
const argument = process.env[ARGUMENT_VARIABLE] ?? "";

async function withDeploy(operation: (deploy: Deploy) => Promise<void>): Promise<void> {
  const deploy = await Deploy.fromInput(input);
  await operation(deploy).finally(() => deploy.fleet.close());
}

const commands: Readonly<Record<string, (name: string) => Promise<void> | void>> = {
  preflight: () => withDeploy(preflight),
  bootstrap: () => withDeploy(bootstrap),
  node: (name) => withDeploy((deploy) => rollNode(deploy, name)),
  pool: (name) => withDeploy((deploy) => rollPool(deploy, name)),
  ready: () => withDeploy(ready),
  "fetch-credentials": () => withDeploy((deploy) => fetchCredentials(deploy, argument)),
  "credentials-stored": (address) => confirmStored(address, argument),
  leave: () => leave(parseMember(input)),
  "destroy-intent": noteDestroyIntent,
  "destroy-guard": guardDestroy,
};

function exit(code: number, text = ""): void {
  process.stdout.write(text, () => process.exit(code));
}

function fail(error: unknown): void {
  const text =
    error instanceof Failure
      ? error.message
      : `cdktf-k3s met an error that it did not expect:\n${(error as Error).stack}`;
  exit(1, `\n${redact(text)}\n`);
}

async function main(): Promise<void> {
  const [command = "", name = ""] = (process.argv[2] ?? "").split(" ");
  if (!Object.hasOwn(commands, command)) {
    throw new Failure("This file is started by Terraform. Use `cdktf deploy` or `terraform apply`.");
  }
  await commands[command]!(name);
}

// A runner whose Terraform has died must not go on to restart nodes.
const parent = process.ppid;
setInterval(() => {
  try {
    process.kill(parent, 0);
  } catch {
    process.exit(1);
  }
}, 250).unref();
process.on("uncaughtException", fail);
main().then(() => exit(0), fail);
