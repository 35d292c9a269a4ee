import { once } from "node:events";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { addressesOf, startHosts } from "../../lab";
import { Api, isReady } from "../support/api";
import { admitOnlyOperator, dropIncoming } from "../support/firewall";
import { etcdAddresses, isInstalled, namesOf, run } from "../support/hosts";
import { labProps, Project, start, succeeds } from "../support/project";

describe("hosts with one hostname, public addresses for SSH, and a private network between them", () => {
  let lab, project, names;
  const each = (value) => Object.fromEntries(names.map((name) => [name, value(name)]));

  beforeAll(async () => {
    lab = await startHosts({ servers: 2, agents: 1 });
    names = namesOf(lab);
    await Promise.all(names.map((name) => run(name, "hostname debian").then(() => admitOnlyOperator(name))));
    const withPrivate = (node) => ({ ...node, privateAddress: addressesOf(node.name).private });
    project = new Project({
      ...labProps(lab),
      servers: lab.servers.map(withPrivate),
      agents: lab.agents.map(withPrivate),
      serverConfig: { ...lab.serverConfig, "flannel-iface": "eth1" },
      agentConfig: { ...lab.agentConfig, "flannel-iface": "eth1" },
      rollout: { nodeTimeoutSeconds: 120 },
    });
  });
  afterAll(() => project?.remove());

  test("are told of a firewall between an agent and the servers' port, before the agent is installed", async () => {
    const match = `ip saddr ${addressesOf("agent-1").private} tcp dport 6443`;
    const openings = await Promise.all(lab.servers.map(({ name }) => dropIncoming(name, match)));

    const output = await project.deployFails().finally(() => Promise.all(openings.map((open) => open())));

    expect(output).toMatch(
      /agent-1 did not join: it is cut off from the server at 198\.19\.0\.1[12] port 6443: no answer.*firewall/,
    );
    expect(await isInstalled("agent-1")).toBe(false);
  });

  test("form their cluster on the private network, under their declared names", async () => {
    await project.deploy();

    const api = new Api(project.kubeconfig, [lab.servers[0].host]);
    const internalIp = (node) => node.status.addresses.find(({ type }) => type === "InternalIP").address;
    expect(await api.nodes(isReady)).toEqual(each(() => true));
    expect(await api.nodes(internalIp)).toEqual(each((name) => addressesOf(name).private));
    expect(await etcdAddresses("server-1")).toEqual(lab.servers.map(({ name }) => addressesOf(name).private));
  });

  test("have certificates for both addresses, and a kubeconfig for the public one", async () => {
    for (const { name, host } of lab.servers) {
      // Asked for by name, since k3s may add to its certificate whatever address it is asked for.
      const socket = connect({ host, port: 6443, servername: "localhost", rejectUnauthorized: false });
      await once(socket, "secureConnect");
      const certificate = socket.getPeerX509Certificate()!;
      socket.destroy();
      const addresses = [host, addressesOf(name).private];
      expect(addresses.map((address) => certificate.checkIP(address))).toEqual(addresses);
    }
    expect(
      await succeeds(start(["kubectl", "--kubeconfig", project.kubeconfig, "cluster-info"], project.dir)),
    ).toContain(`https://${lab.servers[0].host}:6443`);
  });
});
