import { z } from "zod";
import { path, text } from "./scalars";

/** Names a variable or a file on the operator's machine. The runner reads it, so Terraform never sees the value. */
export const referenceSchema = z.union([
  z.strictObject({ env: z.string().regex(/^[A-Za-z_]\w*$/) }),
  z.strictObject({ file: path }),
]);
export type Reference = z.output<typeof referenceSchema>;

export const secretSchema = z.union([text, referenceSchema], {
  error: 'must be a sensitive Terraform value, { env: "NAME" } or { file: "path" }',
});
export type Secret = z.output<typeof secretSchema>;

export function isReference(value: unknown): value is Reference {
  return referenceSchema.safeParse(value).success;
}
