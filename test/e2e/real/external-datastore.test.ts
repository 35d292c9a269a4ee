import { afterAll, beforeAll, expect, test } from "vitest";
import { powerOff } from "../../lab";
import { Api, isReady, versionOf } from "../support/api";
import { isInstalled, mostDownTogether, namesIn, namesOf, recordStarts, startWatchedHosts } from "../support/hosts";
import { startPostgres } from "../support/postgres";
import { labProps, Project } from "../support/project";
import { startWriter } from "../support/writer";

let lab, project, api, postgres, env;

beforeAll(async () => {
  expect(
    process.env.LAB_RELEASES,
    "the stand-in has no external datastore; set LAB_RELEASES and LAB_INSTALL_SCRIPT",
  ).toBeDefined();
  lab = await startWatchedHosts({ servers: 2, agents: 1 });
  postgres = await startPostgres(new URL(lab.installer.scriptUrl).hostname);
  env = { DATABASE: postgres.url, TOKEN: "a-token-of-our-own\n" };
  project = new Project({
    ...labProps(lab),
    version: lab.versions[1],
    datastore: { endpoint: { env: "DATABASE" } },
    token: { env: "TOKEN" },
    rollout: { nodeTimeoutSeconds: 150 },
  });
});
afterAll(async () => {
  project?.remove();
  await postgres?.stop();
});

test("two servers and an agent keep their data in PostgreSQL", async () => {
  const output = await project.deploy({}, env);

  api = new Api(
    project.kubeconfig,
    lab.servers.map(({ host }) => host),
  );
  expect(await api.nodes(isReady)).toEqual({ "server-1": true, "server-2": true, "agent-1": true });
  expect(postgres.query("select distinct name from kine where name like '/registry/minions/%' order by 1")).toEqual(
    ["agent-1", "server-1", "server-2"].map((name) => `/registry/minions/${name}`),
  );
  expect(output).not.toContain(new URL(postgres.url).password);
});

test("they upgrade one at a time, and lose no write", async () => {
  const [starts, stopWriter] = [recordStarts(namesOf(lab)), startWriter(api)];

  const output = await project.edit({ version: lab.versions[2] }).deploy({}, env);

  expect((await stopWriter()).lost).toEqual([]);
  expect(namesIn(await starts())).toEqual(namesOf(lab));
  expect(mostDownTogether(await starts())).toBe(1);
  expect(output).toContain("the API on server-2 is ready, safe to restart");
  expect(Object.values(await api.nodes(versionOf))).toEqual(Array(3).fill(lab.versions[2]));
});

test("another database is refused, and so is restarting the last server that answers", async () => {
  const starts = recordStarts(["server-1"]);
  const refusal = async (change, more) => (await project.deployFails(change, { ...env, ...more })).replace(/\s+/g, " ");

  expect(await refusal({ version: lab.versions[3] }, { DATABASE: postgres.url.replace("/k3s?", "/other?") })).toContain(
    "changing datastore-endpoint would break",
  );
  await powerOff("server-2");
  expect(
    await refusal({
      version: lab.versions[3],
      servers: [lab.servers[0], { ...lab.servers[1], paused: true }],
      agents: [{ ...lab.agents[0], paused: true }],
    }),
  ).toContain("the API would go down");

  expect(await starts()).toEqual([]);
});

test("a dead server is taken off the list", async () => {
  await project.deploy({ servers: [lab.servers[0]] }, env);

  expect(await api.nodes(isReady)).toEqual({ "server-1": true, "agent-1": true });
  expect(await isInstalled("server-1")).toBe(true);
});
