import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { z } from "zod";
import { terraformProgram } from "./run";

const stateSchema = z.object({
  resources: z.array(
    z.object({
      module: z.string().optional(),
      type: z.string(),
      name: z.string(),
      instances: z.array(z.object({ deposed: z.string().optional(), attributes: z.unknown() })),
    }),
  ),
});
const dataSchema = z.object({ input: z.object({ value: z.string() }) });

export interface StoredInput {
  readonly input: string;
  /** It has been replaced, and waits to be destroyed. */
  readonly isDeposed: boolean;
}

/** The inputs of these `terraform_data` resources, as the running Terraform has them in state. Reading takes no lock. */
export async function storedInputs(names: readonly string[]): Promise<StoredInput[]> {
  const options = { maxBuffer: 2 ** 29, timeout: 60_000, env: { ...process.env, TF_CLI_ARGS: "" } };
  const { stdout } = await promisify(execFile)(terraformProgram(), ["state", "pull"], options);
  let state: z.output<typeof stateSchema>;
  try {
    state = stateSchema.parse(JSON.parse(stdout));
  } catch {
    // The parser's message would quote the state, which holds secrets.
    throw new Error("`state pull` printed no whole state");
  }
  return state.resources
    .filter(({ module, type, name }) => module === undefined && type === "terraform_data" && names.includes(name))
    .flatMap(({ instances }) => instances)
    .flatMap(({ attributes, deposed }) => {
      const input = dataSchema.safeParse(attributes).data?.input.value;
      return input === undefined ? [] : [{ input, isDeposed: deposed !== undefined }];
    });
}
