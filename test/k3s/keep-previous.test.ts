import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keepBinaryAhead, keepPrevious } from "../../lib/k3s/install";
import { folderCluster } from "../support/folder-hosts";

test.each([
  ["first", "first binary"],
  ["second", "second binary"],
])("the binary that was kept ahead is used only while its stamp holds: %s", async (stamp, kept) => {
  const [host] = folderCluster("web-1").hosts;
  const binDir = join(host.state, "bin");
  for (const dir of [binDir, join(host.state, "staged")]) mkdirSync(dir);
  writeFileSync(join(binDir, "k3s"), "first binary");
  await host.run(keepBinaryAhead(binDir, "first"));
  writeFileSync(join(binDir, "next"), "second binary");
  renameSync(join(binDir, "next"), join(binDir, "k3s"));

  await host.run(keepPrevious({ role: "agent", init: "systemd", binDir }, stamp));

  expect(readFileSync(join(host.state, "previous/k3s"), "utf8")).toBe(kept);
});
