import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { onHost } from "../../lab";
import { Api } from "../support/api";
import { documentedConfig, documentedHooks, startBalancer } from "../support/balancer";
import { startClient } from "../support/client";
import { recordRestarts, run, startWatchedHosts } from "../support/hosts";
import { labProps, Project, succeeds } from "../support/project";
import { eventually } from "../support/workloads";

// The config and the hooks of docs/how-to/use-a-load-balancer.md.

let lab, project, api, balancer;

const withHooks = (hooks) => ({ servers: lab.servers.map((server) => ({ ...server, hooks })) });
const takesBalancer = async ({ host }) =>
  (await onHost("balancer", `curl -sk -m 3 https://${host}:6443/ping`)).code === 0;
const restartAll = () => project.edit({ rollout: { restartAfter: new Date(Date.now() - 1000).toISOString() } });

beforeAll(async () => {
  lab = await startWatchedHosts({ servers: 3, agents: 0 });
  balancer = await startBalancer("balancer", documentedConfig(lab.servers));
  project = new Project({ ...labProps(lab), ...withHooks(documentedHooks(balancer)), apiAddress: balancer });
  await project.deploy();
  api = new Api(project.kubeconfig, [balancer]);
  await eventually("HAProxy serves", () => api.uid());
});

afterAll(() => project?.remove());

test("a server refuses the balancer from before its stop until its proof, and no client sees that", async () => {
  const hooks = documentedHooks(balancer);
  const ask = `nft list table inet k3s_balancers | grep -c ${balancer} >> /var/log/refusals || :`;
  await run(
    "server-2",
    `printf '[Service]\\nExecStop=/bin/sh -c "${ask}"\\nExecStartPost=/bin/sh -c "${ask}"\\n' > /etc/systemd/system/k3s.service.d/ask.conf; systemctl daemon-reload`,
  );
  const restarts = recordRestarts(lab.servers.map(({ name }) => name));
  const stops = [true, false].map((keeps) =>
    startClient(() => ({ host: balancer, port: 6443, login: api.login }), keeps),
  );

  await project.edit({ ...withHooks(hooks), version: lab.versions[1] }).deploy();

  const reports = await Promise.all(stops.map((stop) => stop()));
  expect(await restarts()).toHaveLength(3);
  expect(await run("server-2", "cat /var/log/refusals")).toBe("1\n1\n");
  for (const { sent, failures } of reports) {
    expect(sent).toBeGreaterThan(100);
    // etcd drops a write that comes in the few milliseconds in which its leader moves, and it moves twice.
    expect(failures.filter(({ cause }) => !/no answer|500/.test(cause))).toEqual([]);
    expect(failures.length).toBeLessThanOrEqual(2);
  }
  expect(await Promise.all(lab.servers.map(takesBalancer))).toEqual([true, true, true]);
});

test("a deploy that is killed leaves no server out for longer than the hook's timeout", async () => {
  const { beforeRestart, afterRestart } = documentedHooks(balancer);
  project.edit(withHooks({ beforeRestart: beforeRestart.replace("timeout 90s", "timeout 40s"), afterRestart }));
  await sleep(2000);
  const deploy = await restartAll().begin();
  await deploy.says(/server-1 +waiting: /);
  deploy.kill();

  const [first] = lab.servers;
  await eventually("it serves", () => api.via(first.host, "GET", "/readyz"));
  expect(await takesBalancer(first)).toBe(false);
  await eventually("it takes the balancer again", () => takesBalancer(first), 45);

  await succeeds(await project.begin());
  expect(await run("server-1", "nft list tables")).not.toContain("k3s_balancers");
});
