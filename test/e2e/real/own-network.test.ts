import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Api, isReady } from "../support/api";
import { namesIn, namesOf, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { labProps, Project } from "../support/project";
import { eventually } from "../support/workloads";

const CLOUD_TAINT = "node.cloudprovider.kubernetes.io/uninitialized";
const CNI_FILE = "/etc/cni/net.d/10-own.conflist";

describe("a cluster whose network plugin and cloud controller come later", () => {
  let lab, project, api, names;
  const all = (value) => ({ "server-1": value, "agent-1": value });
  const isUninitialized = (node) => node.spec.taints?.some(({ key }) => key === CLOUD_TAINT) ?? false;
  const maxPods = (count) => ({ config: { "kubelet-arg": ["cloud-provider=external", `max-pods=${count}`] } });

  /** Does for a node what the two would. */
  async function setUp(name) {
    const ipam = { type: "host-local", subnet: (await api.node(name)).spec.podCIDR };
    const network = { cniVersion: "0.4.0", name: "own", plugins: [{ type: "bridge", bridge: "own0", ipam }] };
    await run(
      name,
      `mkdir -p /opt/cni /etc/cni/net.d; ln -s /usr/lib/cni /opt/cni/bin; cat > ${CNI_FILE}`,
      JSON.stringify(network),
    );
    await api.call("PATCH", `/api/v1/nodes/${name}`, { spec: { taints: null } });
  }

  beforeAll(async () => {
    lab = await startWatchedHosts({ servers: 1, agents: 1 });
    names = namesOf(lab);
    project = new Project({
      ...labProps(lab),
      ...maxPods(50),
      version: lab.versions.at(-1),
      serverConfig: { ...lab.serverConfig, "flannel-backend": "none", "disable-cloud-controller": true },
      rollout: { nodeTimeoutSeconds: 90 },
    });
  });
  afterAll(() => project?.remove());

  test("is deployed although no Node can be Ready", async () => {
    await project.deploy();

    api = new Api(project.kubeconfig, [lab.servers[0].host]);
    expect(await api.nodes(isReady)).toEqual(all(false));
    expect(await api.nodes(isUninitialized)).toEqual(all(true));
  });

  test("restarts before they are there", async () => {
    const starts = recordStarts(names);

    await project.edit(maxPods(60)).deploy();

    expect(namesIn(await starts())).toEqual(names);
    expect(await api.nodes((node) => node.status.capacity.pods)).toEqual(all("60"));
    expect(await api.nodes(isReady)).toEqual(all(false));
  });

  test("must be Ready again after a restart once they are, and stops at a node that loses its plugin", async () => {
    await Promise.all(names.map(setUp));
    await eventually("both Nodes are Ready", async () => Object.values(await api.nodes(isReady)).every(Boolean));

    const output = await project.deployFails({
      ...maxPods(70),
      agents: [{ ...lab.agents[0], hooks: { beforeRestart: `rm ${CNI_FILE}` } }],
      rollout: { nodeTimeoutSeconds: 40 },
    });

    expect
      .soft(output)
      .toMatch(/agent-1 did not prove healthy: after 40 s, the Node is not Ready: .*network not ready/);
    expect.soft(output).toContain("agent-1 could not be put back");
    expect.soft((await api.node("server-1")).status.capacity.pods).toBe("70");
    expect.soft(await api.nodes(isReady)).toEqual({ "server-1": true, "agent-1": false });
    expect.soft(await api.nodes(isUninitialized)).toEqual(all(false));
  });
});
