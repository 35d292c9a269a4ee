import { afterAll, beforeAll, expect, test } from "vitest";
import { Api, isReady, versionOf } from "../support/api";
import { etcdAddresses, namesIn, namesOf, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { labProps, Project } from "../support/project";

const ETCD_ONLY = { "disable-apiserver": true, "disable-controller-manager": true, "disable-scheduler": true };
let lab, project, api, controlPlane, firstEtcd, secondEtcd;

beforeAll(async () => {
  expect(
    process.env.LAB_RELEASES,
    "the stand-in has no split roles; set LAB_RELEASES and LAB_INSTALL_SCRIPT",
  ).toBeDefined();
  lab = await startWatchedHosts({ servers: 3, agents: 0 });
  controlPlane = { ...lab.servers[0], config: { "disable-etcd": true } };
  [firstEtcd, secondEtcd] = lab.servers
    .slice(1)
    .map((server) => ({ ...server, config: ETCD_ONLY, labels: { tier: "etcd" } }));
  project = new Project({
    ...labProps(lab),
    version: lab.versions[0],
    servers: [controlPlane, firstEtcd, secondEtcd],
    rollout: { nodeTimeoutSeconds: 100 },
  });
});
afterAll(() => project?.remove());

test("etcd-only servers come first, however they are listed, and the kubeconfig names the control plane", async () => {
  const starts = recordStarts(namesOf(lab));

  await project.deploy();

  expect([...new Set(namesIn(await starts()))]).toEqual(["server-2", "server-3", "server-1"]);
  api = new Api(project.kubeconfig, [controlPlane.host]);
  expect(await api.nodes(isReady)).toEqual({ "server-1": true, "server-2": true, "server-3": true });
  expect((await api.node("server-2")).metadata.labels.tier).toBe("etcd");
  expect(await etcdAddresses("server-2")).toEqual([firstEtcd.host, secondEtcd.host]);
  expect(await run("server-1", "ls /var/lib/rancher/k3s/server/db/etcd 2>&1 || :")).not.toContain("member");
});

test("the control plane still restarts after the server that it joined through has left", async () => {
  const joinedThrough = await run("server-1", "cat /etc/rancher/k3s/config.yaml.d/*join.yaml");
  const staying = joinedThrough.includes(firstEtcd.host) ? secondEtcd : firstEtcd;
  const starts = recordStarts([staying.name, "server-1"]);

  const output = await project.deploy({ servers: [controlPlane, staying], version: lab.versions[1] });

  expect(output).toContain(`snapshot saved on ${staying.name}`);
  expect(namesIn((await starts()).filter(({ wasStopped }) => wasStopped))).toEqual([staying.name, "server-1"]);
  expect(await api.nodes(versionOf)).toEqual({ "server-1": lab.versions[1], [staying.name]: lab.versions[1] });
  expect(await etcdAddresses(staying.name)).toEqual([staying.host]);
});
