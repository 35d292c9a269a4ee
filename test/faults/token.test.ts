import { describe, expect, test } from "vitest";
import { type Rotated, rotateToken } from "../../lib/actions/token";
import { nextSteps } from "../../lib/cli/commands/token";
import { JOIN_FILE } from "../../lib/k3s/paths";
import { TOKEN_JOURNAL } from "../../lib/k3s/token-files";
import { passwordsOf } from "./jobs/token";
import { Driver, finish, succeed } from "./model/driver";
import { CONFIG, DATA, OURS } from "./model/layout";
import { product } from "./product";
import { agent, cluster, PATCHED, server } from "./stories";

const driver = new Driver(product());
const three = cluster([1, 2, 3], [1], { rollout: { nodeTimeoutSeconds: 60, waitForWorkloads: false } });
const one = { ...three, servers: [server(1)] };
const withProp = { ...one, token: "the-first-token" };

async function sceneOf(from) {
  let result: Rotated | undefined;
  const job = {
    begin: () => () => [],
    run: async (context) => (result = await rotateToken(context, { source: "the file token" })),
  };
  const { world, deploy, state } = await driver.scene({ name: "token", from, to: from, canRevert: false, job });
  const [old] = passwordsOf(world);
  let runs = 0;
  const start = (description = from, options?) => deploy(`run${++runs}`, description, state, options);
  const logged = (text) => world.transcript.some((line) => line.includes(text));
  const hostOf = ({ host }) => world.machine(host);
  return {
    world,
    old,
    start,
    hostOf,
    tokenOn: (node) => /^token: "(.*)"/m.exec(hostOf(node).disk.file(JOIN_FILE)!.text)?.[1],
    restarted: () => world.witness.disruptions.map(({ node }) => node),
    errorOf: async (description = from, options?) => (await finish(start(description, options))).errors.join("\n"),
    rotate: async (description = from) => (await succeed(start(description)), result!),
    async killAt(text, description = from) {
      const run = start(description);
      await world.clock.run(600_000, () => logged(text));
      for (const runner of run.runners) runner.exit("killed");
    },
  };
}

const paused = (node) => ({ ...node, paused: true });

describe("it refuses, and changes nothing,", () => {
  const unlisted = { ...three, servers: three.servers.slice(0, 2) };
  // The model's time begins at midnight.
  const window = { days: ["Sun"], start: "12:00", end: "13:00", timeZone: "UTC" };
  const halfChanged = ({ disk }) => {
    const record = JSON.parse(disk.file(`${OURS}/record.json`).text);
    disk.put(`${OURS}/record.json`, JSON.stringify({ ...record, change: { previousVersion: record.proved.version } }));
  };
  const cases: [string, RegExp, object, ((hostOf) => unknown)?][] = [
    [
      "with a paused server",
      /cp-3: it is held by paused/,
      { ...three, servers: [...unlisted.servers, paused(server(3))] },
    ],
    ["with a server that is off", /cp-3: /, three, (hostOf) => hostOf(server(3)).switchOff("cleanly")],
    ["with a stopped server", /cp-3: it is unhealthy/, three, (hostOf) => hostOf(server(3)).services[0].stop()],
    ["with an agent that is off", /web-1: /, three, (hostOf) => hostOf(agent(1)).switchOff("cleanly")],
    ["outside the window", /`rollout.window`.* is closed/, { ...three, rollout: { window } }],
    ["with a server that is not listed", /cp-3: it is a server of the cluster that the props do not list/, unlisted],
    [
      "while a change could be rolled back",
      /web-1: a change has begun/,
      three,
      (hostOf) => halfChanged(hostOf(agent(1))),
    ],
    [
      "while the servers have different encryption keys",
      /do not all have the same certificate authorities and encryption keys/,
      three,
      (hostOf) => hostOf(server(2)).disk.put(`${DATA}/server/cred/encryption-config.json`, "{}"),
    ],
    [
      "if no snapshot can be taken",
      /the snapshot before it failed/,
      three,
      (hostOf) => three.servers.forEach((node) => hostOf(node).disk.put(`${DATA}/server/db/snapshots`, "a file")),
    ],
  ];

  test.each(cases)("%s", async (_, message, description, prepare) => {
    const { world, old, hostOf, errorOf, restarted } = await sceneOf(three);
    prepare?.(hostOf);

    expect(await errorOf(description)).toMatch(message);

    expect([passwordsOf(world), restarted()]).toEqual([[old], []]);
    expect(hostOf(server(1)).disk.file(TOKEN_JOURNAL)).toBeUndefined();
  });
});

test("with a `token` prop, the advice leads to a rotation that the next deploy agrees with", async () => {
  const { world, errorOf, rotate, restarted } = await sceneOf(withProp);
  const changed = { ...withProp, token: "the-second-token" };
  const grown = { ...changed, servers: [server(1), server(2)], agents: [agent(1), agent(2)] };

  expect(await errorOf()).toMatch(/is the token that the cluster has now. Put a new one.* in the file token/);
  expect(await errorOf(grown, {})).toContain("To give the cluster this token, run `cdktf-k3s token rotate`");
  await rotate(changed);

  expect(passwordsOf(world)).toEqual(["the-second-token"]);
  expect(await errorOf(grown, {})).toBe("");
  expect(restarted()).toEqual(["cp-1", "web-1"]);
  expect(await errorOf({ ...grown, token: withProp.token })).toContain("is a token that was rotated out before");
});

test("a rotation is finished with its own token, and says so if the prop has another", async () => {
  const { world, killAt, rotate } = await sceneOf(withProp);
  await killAt("the datastore has the new token", { ...withProp, token: "the-second-token" });

  const result = await rotate();

  expect(passwordsOf(world)).toEqual(["the-second-token"]);
  expect(nextSteps(true, "the file token", result)).toEqual([
    expect.stringContaining(`Put the text of ${DATA}/server/token on cp-1 in the file token`),
  ]);
});

test("agents with a token of their own are not contacted", async () => {
  const { hostOf, rotate, restarted } = await sceneOf({ ...one, agentToken: "only-for-the-agents" });
  hostOf(agent(1)).isSshBlocked = true;

  expect((await rotate()).skipped).toEqual([]);
  expect(restarted()).toEqual(["cp-1"]);
});

test("an agent that is held keeps its token, and is named", async () => {
  const { old, tokenOn, rotate } = await sceneOf(one);

  const result = await rotate({ ...one, agents: [paused(agent(1))] });

  expect(tokenOn(agent(1))).toContain(old);
  expect(nextSteps(false, "", result)).toEqual([expect.stringMatching(/^web-1: left with the old token/)]);
});

test("an agent that is offline is passed over if `rollout.maxUnreachable` allows it", async () => {
  const { hostOf, rotate } = await sceneOf(one);
  hostOf(agent(1)).switchOff("cleanly");

  const { skipped } = await rotate({ ...one, rollout: { ...one.rollout, maxUnreachable: 1 } });

  expect(skipped).toMatchObject([{ name: "web-1", heldBy: "rollout.maxUnreachable" }]);
});

test("no other rollout runs until all servers have the new token, and nodes that are done do not restart", async () => {
  const { killAt, errorOf, rotate, restarted } = await sceneOf(three);
  await killAt("cp-2  waiting: k3s is restarting");

  expect(await errorOf({ ...three, version: PATCHED }, {})).toContain("a token rotation is not finished");
  expect(await errorOf(three, { command: "restart" })).toContain("a token rotation is not finished");
  await killAt("web-1  waiting: k3s is restarting");
  expect(await errorOf({ ...three, agents: [agent(1), agent(2)] }, {})).toBe("");
  await rotate();

  expect(restarted()).toEqual(["cp-1", "cp-2", "cp-3", "web-1"]);
});

test("servers that all reboot before they have the new token are brought back", async () => {
  const { world, old, hostOf, killAt, rotate } = await sceneOf(three);
  await killAt("the datastore has the new token");
  for (const host of three.servers.map(hostOf)) host.switchOff("abruptly");
  for (const host of three.servers.map(hostOf)) host.boot();
  await world.clock.run(60_000);
  expect(three.servers.map((node) => hostOf(node).services[0]!.state)).not.toContain("active");

  expect((await rotate()).proved).toEqual(["cp-1", "cp-2", "cp-3"]);
  expect([world.offeredTokens.size, passwordsOf(world).includes(old!)]).toEqual([1, false]);
});

test("a founder that missed the change of the datastore catches up on the old token, and ends on the new", async () => {
  const { world, hostOf, start, rotate } = await sceneOf(three);
  const first = start();
  await world.clock.run(60_000, () => world.offeredTokens.size > 0);
  const founder = hostOf(server(1));
  founder.isCutOff = true;
  expect((await finish(first)).errors[0]).toMatch(/^cp-1: after 60 s/);
  founder.switchOff("cleanly");
  founder.isCutOff = false;
  founder.boot();

  await rotate();

  expect(world.transcript.join("\n")).toMatch(/cp-1 .*with the new token[^]*with the old token[^]*with the new token/);
  expect([hostOf(server(1)).k3s!.passwords!.server]).toEqual(passwordsOf(world));
});

test("a rotation can be finished without a server that is lost, which can then be removed", async () => {
  const five = { ...three, servers: [1, 2, 3, 4, 5].map(server) };
  const { hostOf, killAt, errorOf, rotate } = await sceneOf(five);
  await killAt("the datastore has the new token");
  hostOf(server(5)).switchOff("abruptly");
  const rest = five.servers.slice(0, 4);

  const result = await rotate({ ...five, servers: [...rest, paused(server(5))] });

  expect(nextSteps(false, "", result)).toEqual([expect.stringContaining("cp-5 may still accept the old token")]);
  expect(await errorOf({ ...five, servers: rest }, {})).toBe("");
});

test("a rollback in the middle of a rotation keeps the new token", async () => {
  const { world, hostOf, start, tokenOn } = await sceneOf(one);
  const host = hostOf(agent(1));
  host.disk.put(CONFIG, `${host.disk.file(CONFIG)!.text}debug: true\n`);
  host.notReadyMs = 600_000;
  const run = start();
  await world.clock.run(600_000, () => world.transcript.some((line) => line.includes("putting it back")));
  host.notReadyMs = 0;

  expect((await finish(run)).errors[0]).toContain("web-1 is back on");
  expect(tokenOn(agent(1))).toContain(passwordsOf(world)[0]);
});

test("it does not succeed while a server accepts the old token", async () => {
  const { world, old, hostOf, start } = await sceneOf(three);
  const run = start();
  await world.clock.run(600_000, () => world.transcript.some((line) => line.includes("web-1  restart (")));
  hostOf(server(2)).k3s!.passwords = { server: passwordsOf(world)[0]!, node: old! };

  expect((await finish(run)).errors[0]).toMatch(/^cp-2: .*it still accepts the old token from an agent/);
});

test("a journal from before a later change of the token is not acted on", async () => {
  const { world, hostOf, killAt, rotate, errorOf } = await sceneOf(one);
  const { disk } = hostOf(server(1));
  await killAt("cp-1  queued");
  const stale = disk.file(TOKEN_JOURNAL)!.text;
  await rotate();
  await rotate();
  const present = passwordsOf(world);
  disk.put(TOKEN_JOURNAL, stale);

  expect(await errorOf()).toContain("it has neither the old nor the new token");
  expect(disk.file(JOIN_FILE)!.text).toContain(present[0]);
});

describe("the only server gets through a rotation that k3s left half done", () => {
  async function interrupted(afterMs, strike) {
    const { world, old, hostOf, start, rotate } = await sceneOf(one);
    const [first, host] = [start(), hostOf(server(1))];
    await world.clock.run(60_000, () => world.offeredTokens.size > 0);
    await world.clock.run(afterMs);
    await strike(host, world.clock);
    if (!(await finish(first)).hasSucceeded) await rotate();
    // A `passwd` file that is newer than the datastore's shows only at a later start.
    host.services[0]!.restart();
    await world.clock.run(60_000);
    expect([host.services[0]!.state, passwordsOf(world).includes(old!)]).toEqual(["active", false]);
    expect(passwordsOf(world)).toEqual([...world.offeredTokens]);
  }

  test.each([
    ["its own files", 10],
    ["a second copy in etcd", 30],
    ["the only copy in etcd, with the old passwords", 50],
  ])("by a power cut, after it wrote %s", (_, afterMs) =>
    interrupted(afterMs, (host) => (host.switchOff("abruptly"), host.boot())),
  );

  test("by a full disk, while it runs on", () =>
    interrupted(0, async (host, clock) => {
      host.disk.isFull = true;
      await clock.run(100);
      host.disk.isFull = false;
    }));
});
