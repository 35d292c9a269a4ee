import { Failure } from "../../../lib/local/failure";
import { logTo } from "../../../lib/local/log";
import { leave } from "../../../lib/operations/leave";
import { Steps } from "../../../lib/operations/steps";
import { runner } from "./system";

logTo((subject, message) => runner.deploy.world.say(`[${runner.deploy.name}] ${subject}`, message));

let steps: Steps | undefined;

/** Does what lib/runner.ts does for a command. Returns the message of a `Failure`, and throws any other error. */
export async function run(line: string, input: string): Promise<{ error?: string; expectsMore?: boolean }> {
  try {
    if (line !== "leave") return { expectsMore: await (steps ??= new Steps(input)).run(line) };
    await leave(input);
    return {};
  } catch (error) {
    if (error instanceof Failure) return { error: error.message };
    throw error;
  }
}
