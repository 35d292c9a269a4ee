import { Failure } from "../../../lib/local/failure";
import { logTo } from "../../../lib/local/log";
import { bootstrap } from "../../../lib/operations/bootstrap";
import { Deploy } from "../../../lib/operations/deploy";
import { leave } from "../../../lib/operations/leave";
import { preflight } from "../../../lib/operations/preflight";
import { ready } from "../../../lib/operations/ready";
import { rollNode, rollPool } from "../../../lib/operations/roll";
import { parseMember } from "../../../lib/spec/input";
import { runner } from "./system";

logTo((subject, message) => runner.deploy.world.say(`[${runner.deploy.name}] ${subject}`, message));

const operations: Readonly<Record<string, (deploy: Deploy, name: string) => Promise<void>>> = {
  preflight,
  bootstrap,
  node: rollNode,
  pool: rollPool,
  ready,
};

/** Does what lib/runner.ts does for a command. Returns the message of a `Failure`, and throws any other error. */
export async function run(line: string, input: string): Promise<string | undefined> {
  const [command = "", name = ""] = line.split(" ");
  try {
    if (command === "leave") await leave(parseMember(input));
    else await operations[command]!(await Deploy.fromInput(input), name);
    return undefined;
  } catch (error) {
    if (error instanceof Failure) return error.message;
    throw error;
  }
}
