import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { start, succeeds } from "./support/project";

test.each(readdirSync("examples"))("examples/%s synthesizes with no warning, validates and plans", async (file) => {
  const outdir = mkdtempSync(join(tmpdir(), "k3s-example-"));
  onTestFinished(() => rmSync(outdir, { recursive: true }));

  await succeeds(start([process.execPath, "--import", "tsx", join("examples", file)], ".", { CDKTF_OUTDIR: outdir }));

  const [stack] = Object.values(JSON.parse(readFileSync(join(outdir, "manifest.json"), "utf8")).stacks);
  const terraform = (...args) => succeeds(start(["terraform", ...args], join(outdir, stack.workingDirectory)));
  expect(stack.annotations).toEqual([]);
  await terraform("init", "-backend-config=path=state");
  expect(JSON.parse(await terraform("validate", "-json"))).toMatchObject({ valid: true, diagnostics: [] });
  expect(await terraform("plan", "-no-color")).toMatch(/Plan: \d+ to add/);
});
