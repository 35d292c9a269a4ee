import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { mirrorDir } from "../../lab";
import { Api, versionOf } from "../support/api";
import { namesIn, namesOf, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { imagesOn, listInRelease, writeImageArchive } from "../support/images";
import { labProps, Project, succeeds } from "../support/project";
import { eventually } from "../support/workloads";

const POLICY = "/etc/rancher/k3s/audit.yaml";
const AUDIT_LOG = "/var/log/audit.json";
const policy = (level) =>
  `apiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nrules:\r\n  - level: ${level}\r\n    resources: [{ resources: [nodes] }]\r\n`;
let lab, project, api;

const save = (name, text) => writeFileSync(join(project.dir, name), text);

async function restartedBy(deploy) {
  const starts = recordStarts(namesOf(lab));
  await deploy();
  return namesIn(await starts());
}

beforeAll(async () => {
  lab = await startWatchedHosts({ servers: 1, agents: 1 });
  project = new Project(labProps(lab));
  cpSync(mirrorDir(), join(project.dir, "offline"), { recursive: true });
  for (const [i, version] of lab.versions.entries()) {
    const archive = join(project.dir, "offline/releases", version, "k3s-airgap-images-amd64.tar");
    writeImageArchive(archive, `lab.test/release:${i}`);
    listInRelease(archive);
  }
  save("audit.yaml", `\ufeff${policy("Metadata")}`);
  project.edit({
    installer: { airGap: true, scriptFile: "offline/install.sh", artifactDir: "offline/releases" },
    rollout: { nodeTimeoutSeconds: 90 },
    registries: { mirrors: { "docker.io": { endpoint: ["https://one.lab.test"] } } },
    files: { "/etc/motd.d/note": "one" },
    servers: [{ ...lab.servers[0], files: { [POLICY]: { file: "audit.yaml" } } }],
    serverConfig: {
      ...lab.serverConfig,
      "kube-apiserver-arg": [`audit-policy-file=${POLICY}`, `audit-log-path=${AUDIT_LOG}`],
    },
  });
  const port = new URL(lab.installer.scriptUrl).port;
  await Promise.all(namesOf(lab).map((name) => run(name, `iptables -A OUTPUT -p tcp --dport ${port} -j REJECT`)));
});
afterAll(() => project.remove());

test("hosts that can download nothing get the release, its images and the files", async () => {
  await project.deploy();

  api = new Api(project.kubeconfig, [lab.servers[0].host]);
  for (const name of namesOf(lab)) {
    expect(await imagesOn(name)).toContain("lab.test/release:0");
    expect(await run(name, "cat /etc/rancher/k3s/registries.yaml")).toContain("https://one.lab.test");
  }
  expect(await run("server-1", `head -n 1 ${AUDIT_LOG}`)).toContain('"level":"Metadata"');
  expect(await project.plansNothing()).toBe(true);
});

test("an image archive, a manifest and a file that k3s does not read restart nothing", async () => {
  writeImageArchive(join(project.dir, "app.tar.gz"), "lab.test/app:1");
  save("shop.yaml", "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n");
  project.edit({
    installer: { ...project.props.installer, imageFiles: ["app.tar.gz"] },
    manifests: { shop: { file: "shop.yaml" } },
    files: { "/etc/motd.d/note": "two" },
  });

  expect(await restartedBy(() => project.deploy())).toEqual([]);

  expect(await run("agent-1", "cat /etc/motd.d/note")).toBe("two");
  expect(await run("server-1", "cat /var/lib/rancher/k3s/server/manifests/cdktf-k3s-shop.yaml")).toContain("shop");
  await eventually("the image is imported", async () => (await imagesOn("agent-1")).includes("lab.test/app:1"), 20);
});

test("an edited audit policy restarts its server alone, and a broken one is put back", async () => {
  save("audit.yaml", policy("Request"));
  expect(await restartedBy(() => project.deploy())).toEqual(["server-1"]);
  await api.node("agent-1");
  await eventually(
    "the new policy holds",
    async () => (await run("server-1", `tail ${AUDIT_LOG}`)).includes('"level":"Request"'),
    20,
  );

  save("audit.yaml", policy("Nonsense"));
  expect((await project.deployFails()).replace(/\s+/g, " ")).toContain("and its previous config, and healthy");
  expect(await run("server-1", `cat ${POLICY}`)).toContain("level: Request\n");
  save("audit.yaml", policy("Request"));
});

test("new registries restart every node", async () => {
  project.edit({ registries: { mirrors: { "docker.io": { endpoint: ["https://two.lab.test"] } } } });

  expect(await restartedBy(() => project.deploy())).toEqual(["server-1", "agent-1"]);

  // Only real k3s reads the file.
  const read = process.env.LAB_RELEASES ? "/var/lib/rancher/k3s/agent/etc/containerd" : "/etc/rancher/k3s";
  expect(await run("agent-1", `grep -r two.lab.test ${read}`)).not.toBe("");
});

test("an upgrade brings the new images, and goes on after its connection is lost, with one restart each", async () => {
  const dropOnce =
    "[ -e /run/dropped ] || { touch /run/dropped; kill -9 $(ps -eo pid,args | awk '/[s]shd: root/ { print $1 }'); }";
  project.edit({
    version: lab.versions[1],
    servers: [{ ...project.props.servers[0], hooks: { beforeRestart: dropOnce } }],
    agents: [{ ...lab.agents[0], hooks: { afterRestart: dropOnce } }],
  });
  let output;

  expect(await restartedBy(async () => (output = await project.deploy()))).toEqual(["server-1", "agent-1"]);

  expect(output.match(/an SSH connection was lost/g)).toHaveLength(2);
  expect(await api.nodes(versionOf)).toEqual({ "server-1": lab.versions[1], "agent-1": lab.versions[1] });
  expect(await imagesOn("agent-1")).toContain("lab.test/release:1");
  expect((await run("agent-1", "ls /var/lib/rancher/k3s/agent/images")).match(/^cdktf-k3s-v.*/gm)).toEqual([
    `cdktf-k3s-${lab.versions[1].replace("+", "-")}.tar`,
  ]);
});

test("destroying takes the files away", async () => {
  await succeeds(project.terraform(["destroy"]));

  expect(await run("agent-1", "ls /etc/motd.d")).toBe("");
});
