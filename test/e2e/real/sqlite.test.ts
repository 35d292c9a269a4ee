import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { rebuildHost } from "../../lab";
import { Api, isReady, versionOf } from "../support/api";
import { commandJson, commandSucceeds } from "../support/command";
import { recordStarts, startWatchedHosts, watchHost } from "../support/hosts";
import { labProps, Project } from "../support/project";
import { eventually } from "../support/workloads";
import { startWriter } from "../support/writer";

test("a server on SQLite gets a snapshot under load before it upgrades, and is restored in place and onto a new machine", async () => {
  expect(process.env.LAB_RELEASES, "the stand-in has no SQLite; set LAB_RELEASES and LAB_INSTALL_SCRIPT").toBeDefined();
  const lab = await startWatchedHosts({ servers: 1, agents: 0 });
  const project = new Project({
    ...labProps(lab),
    datastore: "sqlite",
    manifests: { shop: "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n" },
  });
  onTestFinished(() => project.remove());
  await project.deploy();
  const api = new Api(project.kubeconfig, [lab.servers[0].host]);
  const configMaps = "/api/v1/namespaces/kube-public/configmaps";
  await api.call("POST", configMaps, { metadata: { name: "before" } });
  await eventually("k3s has applied the manifest", () => api.call("GET", "/api/v1/namespaces/shop"));
  const stopWriter = startWriter(api);

  const output = await project.deploy({ version: lab.versions[1] });

  expect((await stopWriter()).lost).toEqual([]);
  expect(await api.nodes(versionOf)).toEqual({ "server-1": lab.versions[1] });
  await api.call("POST", configMaps, { metadata: { name: "after" } });
  const [, snapshot] = /snapshot saved on server-1: \S+\/(\S+)/.exec(output);
  const names = async () => (await api.items(configMaps)).map(({ metadata }) => metadata.name);
  const { undo } = await commandJson(project, "restore", snapshot, "--yes");
  expect(await names()).toContain("before");
  expect(await names()).not.toContain("after");
  expect(await api.nodes(versionOf)).toEqual({ "server-1": lab.versions[0] });

  await api.call("POST", configMaps, { metadata: { name: "saved" } });
  const saved = (await commandSucceeds(project, "snapshot", "save")).stdout.trim();
  const { snapshots } = await commandJson(project, "snapshot", "list");
  expect(snapshots).toMatchObject([
    { name: saved, takenBy: "user", version: lab.versions[0], datastore: "sqlite" },
    { name: undo, takenBy: "user", version: lab.versions[1] },
    { name: snapshot, takenBy: "deploy", version: lab.versions[0] },
  ]);
  await commandSucceeds(project, "snapshot", "download", saved, "--file", "edge.tar.gz");
  await rebuildHost("server-1");
  await watchHost("server-1");
  rmSync(join(project.dir, "k3s_known_hosts"));

  await commandSucceeds(project, "restore", "edge.tar.gz", "--yes");

  expect(await names()).toEqual(expect.arrayContaining(["before", "saved"]));
  expect(await api.nodes(isReady)).toEqual({ "server-1": true });
  const starts = recordStarts(["server-1"]);
  await project.deploy();
  expect(await starts()).toEqual([]);
});
