import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listUnpacked, placeUnpacked, pruneUnpackedReleases, unpackAhead } from "../../lib/k3s/unpacked";
import { folderCluster } from "../support/folder-hosts";

const [RUNNING, OF_A_POD, FAILED, PREVIOUS, UNUSED] = [..."abcde"].map((digit) => digit.repeat(64));

function hostWithReleases() {
  const [host] = folderCluster("cp-1").hosts;
  const data = join(host.state, "data");
  for (const name of [RUNNING, OF_A_POD, FAILED, PREVIOUS, UNUSED, "cni"]) {
    mkdirSync(join(data, name), { recursive: true });
  }
  symlinkSync(join(data, FAILED), join(data, "current"));
  symlinkSync(join(data, PREVIOUS), join(data, "previous"));
  const runFrom = async (release) => {
    copyFileSync("/bin/sleep", join(data, release, "sleep"));
    const child = spawn(join(data, release, "sleep"), ["60"]);
    onTestFinished(() => void child.kill());
    await once(child, "spawn");
  };
  return { host, runFrom, left: () => readdirSync(data).filter((name) => name.length >= 64) };
}

test("a release stays while a process runs from it or a link leads to it", async () => {
  const { host, runFrom, left } = hostWithReleases();
  await runFrom(RUNNING);
  await runFrom(OF_A_POD);

  expect(await pruneUnpackedReleases(host, host.state, await host.run(listUnpacked(host.state)))).toBe(1);
  expect(left()).toEqual([RUNNING, OF_A_POD, FAILED, PREVIOUS]);
});

test("nothing goes if k3s's own process cannot be seen", async () => {
  const { host, left } = hostWithReleases();
  const blind = (await host.run(listUnpacked(host.state))).replace(/[^\0]*$/, "");

  expect(await pruneUnpackedReleases(host, host.state, blind)).toBe(0);
  expect(left()).toHaveLength(5);
});

const NEW = "f".repeat(64);

/** Leaves what k3s does when it unpacks itself, and then rejects its flag. */
const UNPACKS = `#!/bin/sh
release=$K3S_DATA_DIR/data/${NEW}
mkdir -p "$release/bin" "$K3S_DATA_DIR/data/cni"; echo new > "$release/bin/cni"
ln -s "$release" "$K3S_DATA_DIR/data/current"
for name in cni bridge portmap; do ln -s "$release/bin/cni" "$K3S_DATA_DIR/data/cni/$name"; done
exit 1`;

async function unpackedAhead(program = UNPACKS) {
  const [host] = folderCluster("cp-1").hosts;
  const [dataDir, binary] = [join(host.state, "k3s data"), join(host.state, "staged/k3s-new")];
  const data = join(dataDir, "data");
  for (const dir of [join(data, RUNNING, "bin"), join(data, "cni"), join(binary, "..")]) {
    mkdirSync(dir, { recursive: true });
  }
  writeFileSync(join(data, RUNNING, "bin/cni"), "old\n");
  symlinkSync(join(data, RUNNING), join(data, "current"));
  symlinkSync(join(data, RUNNING, "bin/cni"), join(data, "cni/bridge"));
  writeFileSync(join(data, "cni/portmap"), "the user's\n");
  writeFileSync(binary, program);
  await host.run(unpackAhead(binary, dataDir));
  const seen = () => ({
    current: readlinkSync(join(data, "current")).slice(-64),
    hasNew: existsSync(join(data, NEW)),
    plugins: readdirSync(join(data, "cni")).map(
      (name) => `${name}: ${readFileSync(join(data, "cni", name), "utf8").trim()}`,
    ),
  });
  return { host, data, seen, place: (which = binary) => host.run(placeUnpacked(which, dataDir)) };
}

const UNTOUCHED = { current: RUNNING, hasNew: false, plugins: ["bridge: old", "portmap: the user's"] };

test("a release that is unpacked ahead moves no link until it is placed, and then keeps the user's plugins", async () => {
  const { data, seen, place } = await unpackedAhead();
  expect(seen()).toEqual(UNTOUCHED);

  await place();
  await place();

  expect(seen()).toEqual({ current: NEW, hasNew: true, plugins: ["bridge: new", "cni: new", "portmap: the user's"] });
  expect(readlinkSync(join(data, "previous"))).toBe(join(data, RUNNING));
});

test("it is left to k3s after a reboot, which may have emptied its files", async () => {
  const { host, seen, place } = await unpackedAhead();
  host.reboot();

  await place();

  expect(seen()).toEqual(UNTOUCHED);
});

test("a binary that cannot unpack itself changes nothing, and fails nothing", async () => {
  const { seen, place } = await unpackedAhead("#!/bin/sh\nexit 1");

  await place();

  expect(seen()).toEqual(UNTOUCHED);
});
