import { expect, test } from "vitest";
import { Campaign } from "./campaign";
import { product } from "./product";
import type { Schedule } from "./schedule";
import { STORIES } from "./stories";

const campaign = await Campaign.of(product(), []);

/** Strikes at the last step of a story whose first change matches `what`, and returns the broken promises. */
async function violations(name: string, what: RegExp, more: Pick<Schedule, "fault"> & Partial<Schedule>) {
  const story = STORIES.find((candidate) => candidate.name === name)!;
  const step = (await campaign.stepsMatching(story, what)).at(-1)!;
  const usual = { seed: 0, lap: 0, moment: "after", strikesBystander: false, seconds: 8, reverts: false } as const;
  return (await campaign.run({ ...usual, story, step, ...more })).violations;
}

test.each([
  ["staged script", "install", /staged\/install/, false],
  ["staged binary", "upgrade", /snapshots/, false],
  ["uninstall script", "grow from one server", /record\.json/, true],
])("a power cut does not leave an empty %s", async (_, story, what, reverts) => {
  expect(await violations(story, what, { fault: "the host loses power", reverts })).toEqual([]);
});

test("a server that a killed deploy took out of etcd and stopped joins anew when the edit is reverted", async () => {
  const more = { fault: "the runner is killed", reverts: true } as const;
  expect(await violations("replace the servers", /systemctl stop/, more)).toEqual([]);
});

test.each([/k3s\/config\.yaml/, /systemctl restart/])(
  "a disk that fills after %s leaves the record true",
  async (what) => {
    expect(await violations("change config side by side", what, { fault: "the disk fills" })).toEqual([]);
  },
);

test("the second of two servers, rebooted just before it would leave etcd, is started again for the quorum", async () => {
  const more = { fault: "the host reboots", seconds: 150 } as const;
  expect(await violations("shrink to one server", /^\/usr\/local\/bin\/k3s$/, more)).toEqual([]);
});

test("servers that exit after the leader was cut off, and are on their way up, keep their votes", async () => {
  const more = { fault: "the etcd leader is cut off", moment: "before", seconds: 60, seed: 2386, step: 22 } as const;
  expect(await violations("change config with drain and hooks", /./, more)).toEqual([]);
});

test("a server whose removal from etcd went unanswered is not let start again", async () => {
  const more = { fault: "the host reboots", moment: "during", seconds: 150, seed: 1305, step: 5 } as const;
  expect(await violations("rebuild the first server", /./, more)).toEqual([]);
});

test("a deploy whose lock lapsed while it waited for a host changes nothing under the deploy that took the lock", async () => {
  const second = { fault: "a second deploy starts", strikesBystander: false, seconds: 60, afterMs: 25_646 } as const;
  const more = { fault: "no server answers SSH", moment: "later", seconds: 25, seed: 2768, step: 3, second } as const;
  expect(await violations("change config with drain and hooks", /./, { ...more, strikesBystander: true })).toEqual([]);
});

test("a removal whose turn lapsed in mid-drain evicts nothing beside the removal that took it", async () => {
  const more = { fault: "no server answers SSH", moment: "later", seconds: 60, seed: 234, step: 4 } as const;
  expect(await violations("shrink to one server", /./, more)).toEqual([]);
});

test("the new files stay under a k3s that is stopping, when the answer to its restart was lost", async () => {
  const second = { fault: "tunnels hang", strikesBystander: true, seconds: 25, afterMs: 3039 } as const;
  const more = { fault: "SSH drops after the command", seconds: 0, seed: 1, step: 9, second } as const;
  expect(await violations("upgrade a pool of 3", /./, { ...more, reverts: true })).toEqual([]);
});

test("a deploy whose lock lapsed while it stored a baseline does not overwrite that of the deploy which took the lock", async () => {
  const second = { fault: "a second deploy starts", strikesBystander: false, seconds: 60, afterMs: 12_325 } as const;
  const more = { fault: "no server answers SSH", moment: "later", seconds: 25, seed: 1718, step: 17, second } as const;
  expect(await violations("upgrade", /./, { ...more, strikesBystander: true })).toEqual([]);
});

test("a patch that is run again waits for the host that the killed run was rebooting", async () => {
  const more = { fault: "the deploy is killed", moment: "before", seed: 3374, step: 5 } as const;
  expect(await violations("patch the hosts", /./, more)).toEqual([]);
});

test("a removal whose lock lapsed changes nothing under the deploy that took the lock", async () => {
  const second = { fault: "a second deploy starts", strikesBystander: false, seconds: 60, afterMs: 25_646 } as const;
  const more = { fault: "no server answers SSH", moment: "later", seconds: 25, seed: 2768, step: 6, second } as const;
  const story = "remove the first server and an agent";
  expect(await violations(story, /./, { ...more, strikesBystander: true, reverts: true })).toEqual([]);
});
