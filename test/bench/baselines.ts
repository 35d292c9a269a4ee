import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { ClusterClient } from "../../lib/cluster/client";
import { retry } from "../../lib/local/wait";
import { Api } from "../e2e/support/api";
import { run, startWatchedHosts } from "../e2e/support/hosts";
import type { LabHost, LabInfo } from "../lab";
import { testEnvironment } from "../support/environment";
import { deleteOtherReleases, restart, stage } from "./bare-loop";
import { timeInstall } from "./install";
import { pollForProof } from "./proof";
import type { Samples } from "./samples";
import { timeUpgrade, whileWriting } from "./writes";

// What a shell loop would do. Its commands enter the hosts directly, so it does not even pay for SSH.

const SNAPSHOT = "K3S_CONFIG_FILE=/dev/null k3s etcd-snapshot save && ls /var/lib/rancher/k3s/server/db/snapshots/*";

const nodesOf = (lab: LabInfo): LabHost[] => [...lab.servers, ...lab.agents];

async function install(lab: LabInfo, version: string, dir: string): Promise<Api> {
  const [first] = lab.servers;
  const { scriptUrl, artifactUrl } = lab.installer;
  let api: Api | undefined;
  for (const node of nodesOf(lab)) {
    const role = lab.servers.includes(node) ? "server" : "agent";
    const joining = node === first ? { "cluster-init": true } : { server: `https://${first!.host}:6443` };
    const config = { ...lab[`${role}Config`], ...joining, token: "bare-loop", "node-name": node.name };
    const since = Date.now();
    await run(
      node.name,
      `mkdir -p /etc/rancher/k3s; cat > /etc/rancher/k3s/config.yaml
       export INSTALL_K3S_SKIP_SELINUX_RPM=true INSTALL_K3S_ARTIFACT_URL=${artifactUrl} INSTALL_K3S_VERSION=${version}
       curl -fsS ${scriptUrl} | sh -s - ${role}`,
      stringify(config),
    );
    if (!api) {
      writeFileSync(join(dir, "kubeconfig"), await run(node.name, "cat /etc/rancher/k3s/k3s.yaml"));
      api = new Api(
        join(dir, "kubeconfig"),
        lab.servers.map(({ host }) => host),
      );
    }
    await pollForProof(api, node, version, since);
  }
  return api!;
}

/** Moves the leadership where the product would. Only gRPC can do that on every release, so the client is the product's. */
async function moveLeaderOff(cluster: ClusterClient, index: number): Promise<void> {
  const etcd = await cluster.etcdOn(cluster.servers[index]!);
  const { id, leader } = await etcd.serving();
  if (id !== leader) return;
  const next = cluster.servers.at(index === 0 ? -1 : 0)!;
  await etcd.moveLeader((await etcd.members()).find(({ address }) => address === next.host)!.id);
}

/** One run of each baseline, on hosts of its own. */
export async function runBaselines(samples: Samples): Promise<void> {
  const lab = await startWatchedHosts({ servers: 3, agents: 2 });
  const [older, newer] = lab.versions as [string, string];
  const dir = mkdtempSync(join(tmpdir(), "k3s-bench-"));
  const cluster = new ClusterClient(
    testEnvironment(),
    "bare",
    dir,
    lab.servers.map((server) => ({ ...server, role: "server", ssh: lab.ssh })),
  );
  try {
    const api = await timeInstall(samples, lab, "bare loop", () => install(lab, older, dir));

    // The loops are spared these two, which an upgrade has to do as well.
    await whileWriting(api, async () => {
      await samples.time("part: downloads", () => stage(lab, newer));
      await samples.time("part: snapshot", () => run(lab.servers[0]!.name, SNAPSHOT));
    });
    // A real server can exit by itself on busy cores, so each question to etcd may need another try.
    for (const server of cluster.servers) {
      await retry(cluster, server.name, "reach etcd", async () => (await cluster.etcdOn(server)).serving());
    }
    let movingMs = 0;
    await timeUpgrade(samples, api, "loop that moves the leader", async () => {
      for (const [index, node] of nodesOf(lab).entries()) {
        const start = performance.now();
        if (index < lab.servers.length) {
          await retry(cluster, node.name, "move the leader", () => moveLeaderOff(cluster, index));
        }
        movingMs += performance.now() - start;
        await restart(api, node, newer);
      }
    });
    samples.add("part: moving the leader, in that loop", movingMs / 1000);

    await Promise.all([deleteOtherReleases(lab), stage(lab, older)]);
    await timeUpgrade(samples, api, "plain loop", async () => {
      for (const node of nodesOf(lab)) await restart(api, node, older);
    });

    await Promise.all([deleteOtherReleases(lab), stage(lab, newer)]);
    await timeUpgrade(samples, api, "all at once", () =>
      Promise.all(nodesOf(lab).map((node) => restart(api, node, newer))),
    );
  } finally {
    cluster.close();
    rmSync(dir, { recursive: true });
  }
}
