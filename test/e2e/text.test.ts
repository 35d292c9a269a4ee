import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Templates } from "../../lib/constructs/tokens";
import { start, succeeds } from "./support/project";

const piece = fc.constantFrom("$", "%", "{", "}", "${", "%{", "$${", "~", '"', "\\", "\n", "\b", "a", " ", "é", "😀");
const texts = fc.sample(
  fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join("")),
  { seed: 1, numRuns: 300 },
);

test.each(["terraform", "tofu"])("any text passes through %s unchanged", async (program) => {
  const dir = mkdtempSync(join(tmpdir(), "k3s-text-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const templates = new Templates("unused");
  // Terraform would compose this accent with its letter.
  const all = [...texts, "e\u0301"];
  const value = {
    json: templates.json(all),
    text: texts.map((text) => templates.text(text)),
    expression: texts.map((text) => `\${${templates.expression(text)}}`),
  };
  writeFileSync(join(dir, "main.tf.json"), JSON.stringify({ output: { result: { value } } }));

  await succeeds(start([program, "apply", "-auto-approve"], dir));

  const result = JSON.parse(await succeeds(start([program, "output", "-json", "result"], dir)));
  expect({ ...result, json: JSON.parse(result.json) }).toEqual({ json: all, text: texts, expression: texts });
});
