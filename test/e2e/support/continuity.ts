import { copyFileSync } from "node:fs";
import { expect } from "vitest";
import type { LabHost } from "../../lab";
import { Api, isReady } from "./api";
import { etcdAddresses } from "./hosts";

const MARKER = "/api/v1/namespaces/kube-public/configmaps";

/**
 * Writes some data. The result checks that it is still there, in the same cluster, whose Nodes and etcd members are
 * exactly the ones given.
 */
export async function markCluster(
  kubeconfig: string,
  server: LabHost,
): Promise<(servers: LabHost[], agents: Pick<LabHost, "name">[]) => Promise<Api>> {
  // The file is absent from when its address changes until a deploy succeeds.
  const kept = `${kubeconfig}.kept`;
  copyFileSync(kubeconfig, kept);
  const first = new Api(kept, [server.host]);
  const uid = await first.uid();
  await first.call("POST", MARKER, { metadata: { name: "marker" }, data: { orders: "42" } });

  return async (servers, agents) => {
    const hosts = servers.map(({ host }) => host);
    const api = new Api(kept, hosts);
    expect(await api.uid()).toBe(uid);
    expect((await api.call("GET", `${MARKER}/marker`)).data).toEqual({ orders: "42" });
    expect(await etcdAddresses(servers[0]!.name)).toEqual(hosts.toSorted());
    expect(await api.nodes(isReady)).toEqual(
      Object.fromEntries([...servers, ...agents].map(({ name }) => [name, true])),
    );
    return api;
  };
}
