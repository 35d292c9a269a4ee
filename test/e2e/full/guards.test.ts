import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { heal, partition, powerOff, powerOn } from "../../lab";
import { Api, isReady, versionOf } from "../support/api";
import { mostDownTogether, namesIn, namesOf, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { spoilChecksum } from "../support/mirror";
import { fails, labProps, Project, succeeds } from "../support/project";
import { eventually } from "../support/workloads";

describe("a rollout on three servers and an agent", () => {
  let lab, project, api, names, next;
  const all = (value) => Object.fromEntries(names.map((name) => [name, value]));
  const withServer = (name, change) => ({
    servers: project.props.servers.map((server) => (server.name === name ? { ...server, ...change } : server)),
  });
  const serving = (name) =>
    eventually(`${name} serves`, async () => {
      await run(name, "systemctl is-active k3s");
      return api.via(lab.servers.find((server) => server.name === name).host, "GET", "/api/v1/nodes");
    });

  beforeAll(async () => {
    lab = await startWatchedHosts({ servers: 3, agents: 1 });
    names = namesOf(lab);
    next = lab.versions[1];
    project = new Project({ ...labProps(lab), ssh: { ...lab.ssh, connectTimeoutSeconds: 5 } });
    await project.deploy();
    api = new Api(
      project.kubeconfig,
      lab.servers.map(({ host }) => host),
    );
  });
  afterAll(() => project?.remove());

  test("restarts nothing after a bad checksum, a full disk, a skipped minor or an unsafe key, nor when the edit is reverted", async () => {
    const starts = recordStarts(names);
    const minor = Number(next.split(".")[1]);

    const mend = spoilChecksum(next);
    await run(
      "agent-1",
      "cp -a /var/lib/cdktf-k3s /tmp/kept; mount -t tmpfs -o size=4m full /var/lib/cdktf-k3s; cp -a /tmp/kept/. /var/lib/cdktf-k3s",
    );
    const both = await project.deployFails({ version: next });
    mend();
    expect(both).toContain("preflight found 2 problems. No node was restarted.");
    expect(both).toMatch(
      /server-1, server-2, server-3: \S+ has the checksum [0-9a-f]{64}, but the release lists 0{64}/,
    );
    expect(await project.deployFails({ version: next })).toMatch(
      /agent-1: the disk of \/var\/lib\/cdktf-k3s has \d MiB free/,
    );
    await run("agent-1", "umount /var/lib/cdktf-k3s");

    expect(await project.deployFails({ version: `v1.${minor + 2}.0+k3s1` })).toContain(
      `skips a minor version. Deploy one at a time: v1.${minor + 1}, then v1.${minor + 2}`,
    );
    expect(await project.deployFails({ version: `v1.${minor}.99+k3s1` })).toMatch(
      /could not be downloaded, by the host \(.*404.*\) or by this machine \(HTTP 404\)/,
    );
    expect(
      await project.deployFails({ serverConfig: { ...lab.serverConfig, "cluster-cidr": "10.52.0.0/16" } }),
    ).toMatch(/changing cluster-cidr .* CDKTF_K3S_ALLOW=unsafe-config/);
    await project.deploy();

    expect(await starts()).toEqual([]);
    expect(await api.nodes(versionOf)).toEqual(all(lab.versions[0]));
  });

  test("stops no other server while one is down, and names it", async () => {
    await powerOff("server-3");
    const starts = recordStarts(["server-1", "server-2", "agent-1"]);

    expect(await project.deployFails({ version: next })).toMatch(/- server-3: SSH to root@\S+ port 22 failed/);
    expect(await project.deployFails({ version: next, ...withServer("server-3", { paused: true }) })).toMatch(
      /- server-3: it is down .* majority/,
    );

    expect(await starts()).toEqual([]);
    await powerOn("server-3");
    await serving("server-3");
  });

  test("stops no server while one is cut off by a partition, and names it", async () => {
    await partition("server-3");
    const starts = recordStarts(["server-1", "server-2", "agent-1"]);

    const output = await project.deployFails({ version: next });
    await heal("server-3");

    expect(output).toMatch(/- server-3: it is cut off from .*server-1/);
    expect(await starts()).toEqual([]);
    await serving("server-3");
  });

  test("checks the quorum again right before a server stops", async () => {
    const starts = recordStarts(["server-1", "server-2", "agent-1"]);
    const hooks = { beforeRestart: "until [ -e /run/go ]; do sleep 0.1; done", afterRestart: "rm /run/go" };
    const deploy = await project.begin({ version: next, hooks });
    await deploy.says(/server-1 +running the beforeRestart hook/);

    await run("server-3", "systemctl stop k3s");
    await run("server-1", "touch /run/go");
    const output = await fails(deploy);

    expect(output).toMatch(/server-1 was not restarted: server-3 is down .* etcd would lose its majority/);
    expect((await starts()).filter(({ wasStopped }) => wasStopped)).toEqual([]);
    expect(await run("server-1", "k3s --version; ls /run/go 2>&1 || :")).toMatch(
      new RegExp(`${lab.versions[0].replace("+", "\\+")}[^]*No such file`),
    );
  });

  test("refuses to restart a healthy server while one that does not change is stopped", async () => {
    const starts = recordStarts(names);

    const output = await project.deployFails(withServer("server-1", { config: { debug: true } }));

    expect(output).toMatch(/- server-3: it is unhealthy \(the service is (failed|inactive)\)/);
    expect(await starts()).toEqual([]);
    await run("server-3", "systemctl start k3s");
  });

  test("puts the first node back when a config stops k3s from starting, and leaves the others alone", async () => {
    const config = await run("server-1", "cat /etc/rancher/k3s/config.yaml");
    const starts = recordStarts(names);

    const output = await project.deployFails({
      serverConfig: { ...lab.serverConfig, "kube-apiserver-arg": ["no-such-flag=1"] },
    });

    expect(output).toContain("server-1 did not prove healthy");
    expect(output).toMatch(/unknown flag: --no-such-flag/);
    expect(output).toContain(`server-1 is back on ${lab.versions[0]} and its previous config, and healthy`);
    expect(new Set(namesIn(await starts()))).toEqual(new Set(["server-1"]));
    expect(await run("server-1", "systemctl is-active -q k3s && cat /etc/rancher/k3s/config.yaml")).toBe(config);
    expect(await api.nodes(isReady)).toEqual(all(true));
  });

  test("lets the fix for a broken second server through first", async () => {
    await run(
      "server-2",
      `echo 'kube-apiserver-arg: ["no-such-flag=1"]' >> /etc/rancher/k3s/config.yaml; systemctl --no-block restart k3s`,
    );
    await eventually(
      "server-2 is down",
      async () => (await run("server-2", "systemctl is-active k3s || :")) !== "active\n",
    );
    const starts = recordStarts(names);

    await project.edit({ version: next }).deploy();

    const cameUp = (await starts()).filter(({ upAt }) => upAt < Infinity);
    expect(namesIn(cameUp)).toEqual(["server-2", "server-1", "server-3", "agent-1"]);
    expect(mostDownTogether(cameUp)).toBe(1);
    expect(await api.nodes(versionOf)).toEqual(all(next));
  });

  test("goes back a patch like any change, keeps a second deploy out, and resumes after it is killed", async () => {
    const starts = recordStarts(names);
    project.edit({ version: lab.versions[0], rollout: { drain: {} } });
    const first = await project.begin(
      withServer("server-2", { hooks: { afterRestart: "until [ -e /run/go ]; do sleep 0.1; done" } }),
    );
    await first.says(/server-2 +running the afterRestart hook/);

    const rival = new Project(project.props);
    const second = await rival.begin();
    await second.says(/waiting: the cluster is locked by \S+ on \S+, process \d+/);
    second.kill();
    await second.done;
    rival.remove();

    first.kill();
    await first.done;
    await run("server-2", "touch /run/go");
    expect((await api.node("server-2")).spec.unschedulable).toBe(true);
    const output = await succeeds(await project.begin());

    expect(output).toMatch(/server-2 +already restarted/);
    expect(namesIn(await starts())).toEqual(names);
    expect(mostDownTogether(await starts())).toBe(1);
    expect(await api.nodes(versionOf)).toEqual(all(lab.versions[0]));
    expect(await api.nodes((node) => node.spec.unschedulable)).toEqual(all(undefined));
  });
});
