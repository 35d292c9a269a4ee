import { isIPv6 } from "node:net";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { addressesOf } from "../../lab";
import { Api, isReady } from "../support/api";
import { admitOnlyOperator } from "../support/firewall";
import { isInstalled, namesIn, namesOf, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { labProps, Project, start, succeeds } from "../support/project";
import { runDeployment } from "../support/workloads";

describe("a dual-stack cluster on a private network, whose hosts are reached over IPv6", () => {
  let lab, project, api, names;
  const both = (name) => `${addressesOf(name).private},${addressesOf(name).private6}`;

  beforeAll(async () => {
    lab = await startWatchedHosts({ servers: 1, agents: 1 });
    names = namesOf(lab);
    await Promise.all(names.map(admitOnlyOperator));
    const node = ({ name }) => ({ name, host: addressesOf(name).public6, privateAddress: both(name) });
    project = new Project({
      ...labProps(lab),
      // Flannel has dual stack from v1.22 on.
      version: lab.versions.at(-1),
      servers: lab.servers.map(node),
      agents: lab.agents.map(node),
      serverConfig: {
        ...lab.serverConfig,
        "flannel-iface": "eth1",
        "cluster-cidr": "10.42.0.0/16,2001:db8:42::/56",
        "service-cidr": "10.43.0.0/16,2001:db8:43::/112",
      },
      agentConfig: { ...lab.agentConfig, "flannel-iface": "eth1" },
      rollout: { nodeTimeoutSeconds: 90 },
    });
  });
  afterAll(() => project?.remove());

  test("comes up with both families, and its kubeconfig has the address in brackets", async () => {
    await project.deploy();

    const { public6 } = addressesOf("server-1");
    api = new Api(project.kubeconfig, [public6]);
    expect
      .soft(await succeeds(start(["kubectl", "--kubeconfig", project.kubeconfig, "cluster-info"], project.dir)))
      .toContain(`https://[${public6}]:6443`);
    expect.soft(await api.nodes(isReady)).toEqual({ "server-1": true, "agent-1": true });
    expect.soft(await api.nodes((node) => node.metadata.annotations["k3s.io/internal-ip"])).toEqual({
      "server-1": both("server-1"),
      "agent-1": both("agent-1"),
    });
    const [pod] = await runDeployment(api, "web", 1, { nodeName: "agent-1" });
    expect(pod.status.podIPs.map(({ ip }) => isIPv6(ip))).toEqual([false, true]);
  });

  test("gets a snapshot, and restarts in order", async () => {
    const starts = recordStarts(names);

    await project.edit({ config: { "kubelet-arg": ["max-pods=66"] } }).deploy();

    expect(namesIn(await starts())).toEqual(names);
    expect(await api.nodes((node) => node.status.capacity.pods)).toEqual({ "server-1": "66", "agent-1": "66" });
    expect(await run("server-1", "ls /var/lib/rancher/k3s/server/db/snapshots")).toMatch(/^cdktf-k3s-/m);
  });

  test("is destroyed", async () => {
    await succeeds(project.terraform(["destroy"]));

    expect(await Promise.all(names.map(isInstalled))).toEqual([false, false]);
  });
});
