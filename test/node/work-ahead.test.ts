import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { workAhead } from "../../lib/node/work-ahead";
import { sh } from "../../lib/ssh/quote";
import { testEnvironment } from "../support/environment";
import { factsOf } from "../support/fixtures";
import { folderCluster } from "../support/folder-hosts";

test.each([
  { sizeGiB: 20, freeGiB: 10, works: true },
  { sizeGiB: 4, freeGiB: 1, works: false },
  { sizeGiB: 100, freeGiB: 6, works: false },
])("work is done ahead with $freeGiB of $sizeGiB GiB free: $works", async ({ sizeGiB, freeGiB, works }) => {
  const [folder] = folderCluster("web-1").hosts;
  const binary = join(folder.state, "staged/k3s-new");
  mkdirSync(join(folder.state, "staged"));
  writeFileSync(binary, `#!/bin/sh\ntouch "$0.ran"`);
  const df = sh`df() { echo Filesystem; echo /dev/vda ${sizeGiB * 2 ** 20} 0 ${freeGiB * 2 ** 20} 50% /; }`;
  const host = { ...testEnvironment(), name: "web-1", attempt: (script) => folder.attempt(sh`${df}; ${script}`) };
  const node = {
    name: "web-1",
    role: "agent",
    config: { "data-dir": folder.state },
    env: {},
    files: {},
    sharedAddresses: [],
  };

  await workAhead({ cluster: { host: () => host } }, { node, facts: factsOf(node), wanted: node }, binary);

  expect(existsSync(`${binary}.ran`)).toBe(works);
});
