import type { Api, Json } from "../../e2e/support/api";
import { run } from "../../e2e/support/hosts";
import { sample } from "../../e2e/support/workloads";
import type { LabHost } from "../../lab";
import type { Disruption, View } from "../evidence";

const PROBE_MS = 250;

const metrics = ({ host }: LabHost, path: string): Promise<Response> =>
  fetch(`http://${host}:2381/${path}`, { signal: AbortSignal.timeout(2000) });

/** etcd answers only after a read that needs the quorum. */
export function serves(server: LabHost): Promise<boolean> {
  return metrics(server, "health").then(
    async (response) => (await response.text()).includes('"true"'),
    () => false,
  );
}

export function findLeader(servers: readonly LabHost[]): Promise<string> {
  return Promise.any(
    servers.map(async (server) => {
      if (/^etcd_server_is_leader 1/m.test(await (await metrics(server, "metrics")).text())) return server.name;
      throw new Error(`${server.name} does not lead`);
    }),
  );
}

/** The members, as a server that is serving lists them. */
async function membersFor(
  api: Api,
  via: LabHost,
  servers: readonly LabHost[],
): Promise<(LabHost & { isVoter: boolean })[]> {
  const { members } = await api.via(via.host, "GET", "/db/info");
  return members.map(({ peerURLs, isLearner }: Json) => ({
    ...servers.find(({ host }) => host === new URL(peerURLs[0]).hostname)!,
    isVoter: !isLearner,
  }));
}

const anyServing = (servers: readonly LabHost[]): Promise<LabHost> =>
  Promise.any(servers.map(async (server) => ((await serves(server)) ? server : Promise.reject(new Error("down")))));

export async function viewMembers(api: Api, servers: readonly LabHost[]): Promise<View["members"]> {
  const members = await membersFor(api, await anyServing(servers), servers);
  return Promise.all(members.map(async (it) => ({ node: it.name, isServingVoter: it.isVoter && (await serves(it)) })));
}

/** By systemd's notes. A stop with no process was an exit. */
async function stopsOn(node: string, since: number): Promise<{ node: string; at: number; led: boolean }[]> {
  const notes = [...(await run(node, "cat /var/log/k3s-events")).matchAll(/^stop (\d+) (\d?) \d+$/gm)];
  return notes.map(([, at, leads]) => ({ node, at: Number(at), led: leads === "1" })).filter(({ at }) => at >= since);
}

/** Probes each member and the member list. Call the result to stop, and for each stop and removal with etcd's state then. */
export function watchEtcd(
  api: Api,
  servers: readonly LabHost[],
  agents: readonly LabHost[],
): () => Promise<Omit<Disruption, "deploy">[]> {
  const since = Date.now();
  const probing = servers.map((it) => sample(async () => ({ from: Date.now(), isUp: await serves(it) }), PROBE_MS));
  const listing = sample(async () => {
    const members = await membersFor(api, await anyServing(servers), servers);
    return members.filter(({ isVoter }) => isVoter).map(({ name }) => name);
  }, 2 * PROBE_MS);

  return async () => {
    const [lists, probes] = await Promise.all([listing(), Promise.all(probing.map((stop) => stop()))]);
    const downMs = (node: string, at: number): number | undefined => {
      const earlier = probes[servers.findIndex(({ name }) => name === node)]!.filter(({ value }) => value.from <= at);
      const firstMiss = earlier[earlier.findLastIndex(({ value }) => value.isUp) + 1];
      return firstMiss && at - firstMiss.value.from;
    };
    const stops = (await Promise.all([...servers, ...agents].map(({ name }) => stopsOn(name, since)))).flat();
    const restarts = stops.map(({ node, at, led }) => {
      // A member that is stopped right after its removal is still on the list before.
      const [before, after] = [lists.findLast((list) => list.at <= at), lists.find((list) => list.at > at)];
      const voters = (before?.value ?? [])
        .filter((name) => after?.value.includes(name) ?? true)
        .map((name) => ({
          node: name,
          downMs: downMs(name, at),
          leadingMs: led && name === node ? Infinity : undefined,
        }));
      return { at, node, kind: "restart" as const, voters };
    });
    const removals = lists.slice(0, -1).flatMap(({ at, value }, i) => {
      const voters = value.map((node) => ({ node, downMs: downMs(node, at) }));
      const gone = value.filter((node) => !lists[i + 1]!.value.includes(node));
      return gone.map((node) => ({ at, node, kind: "removal" as const, voters }));
    });
    return [...restarts, ...removals];
  };
}
