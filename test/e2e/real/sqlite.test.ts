import { expect, onTestFinished, test } from "vitest";
import { Api, versionOf } from "../support/api";
import { run, startWatchedHosts } from "../support/hosts";
import { labProps, Project } from "../support/project";
import { eventually } from "../support/workloads";
import { startWriter } from "../support/writer";

test("a server on SQLite gets a snapshot under load before it upgrades, and the snapshot restores", async () => {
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
  const [, snapshot] = /snapshot saved on server-1: (\S+)/.exec(output);
  await run(
    "server-1",
    `systemctl stop k3s; cd /var/lib/rancher/k3s/server/db; rm state.db*; cp ${snapshot}/state.db* .; systemctl start k3s`,
  );
  const restored = await eventually("the API answers", async () =>
    (await api.items(configMaps)).map(({ metadata }) => metadata.name),
  );
  expect(restored).toContain("before");
  expect(restored).not.toContain("after");
});
