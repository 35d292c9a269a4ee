import { TerraformVariable } from "cdktf";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { Api, isReady } from "../support/api";
import { isInstalled, namesIn, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { labProps, Project, succeeds } from "../support/project";

const TEXT = `a "b" 'c' \${d} $\${e} %{f} $(touch /run/g) \`h\` \\n é e\u0301 😀\nline: two #`;
const SNAPSHOTS = "/srv/k3s/server/db/snapshots";

describe("a single server with its own data-dir and port", () => {
  let lab, project, api;
  const config = (more) => ({ config: { ...project.props.config, ...more } });

  beforeAll(async () => {
    lab = await startWatchedHosts({ servers: 1, agents: 0 });
    // containerd needs a plain file system under its folder.
    await run(
      "server-1",
      "mkdir -p /srv /var/lib/srv && mount --bind /var/lib/srv /srv && cp -a /var/lib/rancher/k3s /srv/k3s",
    );
    project = new Project({ ...labProps(lab), config: { "data-dir": "/srv/k3s", "https-listen-port": 7443 } });
  });
  afterAll(() => project?.remove());

  test("gets text unchanged, runs its hooks in order, and shows no secret", async () => {
    const note = (hook) => `echo ${hook} $NODE_NAME $NODE_ROLE $(systemctl is-active k3s) >> /run/hooks`;
    const hooks = Object.fromEntries(
      ["beforeInstall", "beforeRestart", "afterRestart", "ready", "beforeUninstall"].map((hook) => [hook, note(hook)]),
    );
    await project.edit({ hooks }).deploy();
    api = new Api(project.kubeconfig, [lab.servers[0].host]);
    const secret = "marker-5f3a9c71";

    const output = await project.deploy(
      (stack) => ({
        servers: [{ ...lab.servers[0], annotations: { note: TEXT } }],
        env: {
          NOTE: TEXT,
          API_TOKEN: new TerraformVariable(stack, "secret", { type: "string", sensitive: true }).stringValue,
        },
        rollout: { drain: {} },
        ...config({ "default-local-storage-path": TEXT }),
      }),
      { TF_VAR_secret: secret },
    );

    const environment = (
      await run(
        "server-1",
        "cat /proc/$(systemctl show -p MainPID --value k3s)/environ; echo; cat /etc/systemd/system/k3s.service.env",
      )
    ).toString();
    expect(environment).toContain(secret);
    expect(
      await run("server-1", "systemd-run -qP -p EnvironmentFile=/etc/systemd/system/k3s.service.env printenv NOTE"),
    ).toBe(`${TEXT}\n`);
    expect((await api.node("server-1")).metadata.annotations.note).toBe(TEXT);
    expect(
      parse(await run("server-1", "cat /etc/rancher/k3s/config.yaml"), { version: "1.1" })[
        "default-local-storage-path"
      ],
    ).toBe(TEXT);
    for (const text of [
      output,
      readFileSync(join(project.stackDir, "cdk.tf.json"), "utf8"),
      readFileSync(join(project.dir, "terraform.main.tfstate"), "utf8"),
    ]) {
      expect(text).not.toContain(secret);
    }
    expect(output).toContain("not drained: no other node could take its pods");
    expect((await run("server-1", "cat /run/hooks")).replaceAll(" server-1 server", "").trim().split("\n")).toEqual([
      "beforeInstall inactive",
      "ready active",
      "beforeInstall active",
      "beforeRestart active",
      "afterRestart active",
      "ready active",
    ]);
  });

  test("keeps five of our snapshots, and everyone else's", async () => {
    await run(
      "server-1",
      `cd ${SNAPSHOTS}; touch on-demand-1; for day in 1 2 3 4 5; do touch cdktf-k3s-2020010\${day}T000000Z-old; done`,
    );

    await project.deploy();

    const files = (await run("server-1", `ls ${SNAPSHOTS}`)).trim().split("\n");
    expect(files.filter((file) => file.endsWith("-old")).map((file) => file.slice(10, 18))).toEqual([
      "20200103",
      "20200104",
      "20200105",
    ]);
    expect(files).toHaveLength(6);
    expect(files).toContain("on-demand-1");
  });

  test("is not restarted when a hook fails before the restart", async () => {
    const starts = recordStarts(["server-1"]);

    const output = await project.deployFails({
      ...config({ debug: true }),
      hooks: { beforeRestart: "echo the balancer said no; exit 3" },
    });

    expect(output).toMatch(
      /server-1 was not restarted: the beforeRestart hook exited with code 3\n.*the balancer said no/,
    );
    expect(await starts()).toEqual([]);
  });

  test("is put back when a config stops k3s from starting, and reverting the edit restarts nothing", async () => {
    const before = await run("server-1", "cat /etc/rancher/k3s/config.yaml");

    const output = await project.deployFails(config({ "kube-apiserver-arg": ["no-such-flag=1"] }));

    expect(output).toContain(`server-1 is back on ${lab.versions[0]} and its previous config`);
    expect(await run("server-1", "cat /etc/rancher/k3s/config.yaml")).toBe(before);
    expect(await api.nodes(isReady)).toEqual({ "server-1": true });
    const starts = recordStarts(["server-1"]);
    await project.deploy();
    expect(await starts()).toEqual([]);
  });

  test("is put back on its previous binary when the user's own check fails", async () => {
    const starts = recordStarts(["server-1"]);

    const output = await project.deployFails({
      version: lab.versions[1],
      hooks: { ready: "echo no orders; false" },
      rollout: { nodeTimeoutSeconds: 35 },
    });

    expect(output).toMatch(
      /server-1 did not prove healthy: after 35 s, the ready hook exited with code 1\n.*no orders/,
    );
    expect(namesIn(await starts())).toEqual(["server-1", "server-1"]);
    expect((await api.node("server-1")).status.nodeInfo.kubeletVersion).toBe(lab.versions[0]);
  });

  test("keeps its volumes and snapshots when it is destroyed", async () => {
    await run("server-1", "mkdir -p /srv/k3s/storage/pvc-1; echo orders > /srv/k3s/storage/pvc-1/data");

    await succeeds(project.terraform(["destroy"]));

    expect(await isInstalled("server-1")).toBe(false);
    expect(await run("server-1", "cd /srv/k3s; cat storage/pvc-1/data; ls -d * server/* server/db/*")).toBe(
      "orders\nserver\nserver/db\nserver/db/snapshots\nsnapshot-token\nstorage\n",
    );
  });
});
