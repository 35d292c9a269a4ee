import { exclusively } from "../../k3s/exclusive";
import { STATE_DIR } from "../../k3s/paths";
import { Failure, indent } from "../../local/failure";
import { log } from "../../local/log";
import { during, waitFor } from "../../local/wait";
import { type Hooks, type NodeSpec, nodeTimeoutSeconds } from "../../spec/cluster";
import type { Host } from "../../ssh/host";
import { exportAll, sh, writeFile } from "../../ssh/quote";

type Hooked = Pick<NodeSpec, "name" | "role" | "hooks" | "rollout">;

/** Runs a hook from a file, so that its text is on no command line, and returns what went wrong. */
async function attempt(host: Host, node: Hooked, hook: keyof Hooks, seconds: number): Promise<string | undefined> {
  const [file, output] = [`${STATE_DIR}/hook.sh`, `${STATE_DIR}/hook.log`];
  const limit = Math.max(1, Math.ceil(seconds));
  const start = Date.now();
  const { code, stdout, stderr } = await host.attempt(
    exclusively(sh`${writeFile(file, `${node.hooks[hook]!.replaceAll("\r\n", "\n")}\n`)}
      ${exportAll({ NODE_NAME: node.name, NODE_ROLE: node.role })}
      code=0; timeout -s KILL ${limit} sh -e ${file} > ${output} 2>&1 || code=$?
      tail -n 10 ${output}; rm -f ${file} ${output}; exit "$code"`),
    limit + 30,
  );
  if (code === 0) return undefined;
  const outcome = Date.now() - start >= limit * 1000 ? `did not end within ${limit} s` : `exited with code ${code}`;
  // The hook's own output comes as stdout. stderr tells why it could not be started, as on a full disk.
  const said = stdout.trim() === "" ? stderr : stdout;
  return `the ${hook} hook ${outcome}${said.trim() === "" ? "" : `\n${indent(said)}`}`;
}

export async function runHook(host: Host, node: Hooked, hook: Exclude<keyof Hooks, "ready">): Promise<void> {
  if (node.hooks[hook] === undefined) return;
  log(node.name, `running the ${hook} hook`);
  const fault = await during(
    node.name,
    `the ${hook} hook`,
    attempt(host, node, hook, nodeTimeoutSeconds(node.rollout)),
  );
  if (fault !== undefined) throw new Failure(fault);
}

export async function awaitReadyHook(host: Host, node: Hooked): Promise<void> {
  if (node.hooks.ready === undefined) return;
  const seconds = nodeTimeoutSeconds(node.rollout);
  const deadline = Date.now() + seconds * 1000;
  const fault = await waitFor(
    { subject: node.name, seconds, atFirst: "the ready hook is running", everyMs: 1000 },
    () => attempt(host, node, "ready", (deadline - Date.now()) / 1000),
  );
  if (fault !== undefined) throw new Failure(`after ${seconds} s, ${fault}`);
}
