import type { ClusterClient, KnownNode } from "../cluster/client";
import type { Context } from "../cluster/context";
import { supervisorOn } from "../cluster/supervisor";
import { readToken } from "../cluster/token";
import { hasJoined } from "../facts/observe";
import { installs, type NodePlan, settingsWith } from "../facts/plan";
import { addPasswords, type BootstrapData, parseBootstrapData, passwordsIn } from "../k3s/bootstrap-data";
import { passwdFile, readEarlierTokens } from "../k3s/token-files";
import { Failure } from "../local/errors";
import { passwordIn } from "../spec/token";
import type { Host } from "../ssh/host";
import { sh } from "../ssh/quote";
import { gather } from "../ssh/sections";
import type { Finding } from "./check";

// At each start, a server writes the agents' token from its settings to `server/cred/passwd`, but not to the datastore.
// If the two differ, that start still works. The next one finds the file "newer than datastore", and exits for good.

/** k3s allows for this much difference between the servers' clocks. */
const CLOCK_SKEW_MS = 3_000;

type Passwd = BootstrapData["passwd"];

/** A file's text, and when it was written. */
async function readFile(host: Host, file: string): Promise<Passwd | undefined> {
  const { text, stat } = await gather(host, { text: sh`cat ${file}`, stat: sh`stat -c '%Y %s' ${file}` });
  return text === undefined ? undefined : { text, writtenAtMs: parseInt(stat ?? "", 10) * 1000 };
}

async function passwdOnDisk(cluster: ClusterClient, server: KnownNode): Promise<Passwd | undefined> {
  const passwd = await readFile(cluster.host(server), passwdFile((await cluster.recall(server)).dataDir));
  addPasswords(cluster.log, passwd?.text ?? "");
  return passwd;
}

/** A cluster writes its authority and its passwords within this time when it is founded. */
const FOUNDING_MS = 60_000;

/** A later file comes from `k3s token rotate`, which is sound, or from another token for agents, which is not. */
async function warnIfRewritten(cluster: ClusterClient, server: KnownNode, own: Passwd): Promise<void> {
  const { agents, servers } = passwordsIn(own.text);
  if (agents === servers) return;
  const { dataDir } = await cluster.recall(server);
  const authority = await readFile(cluster.host(server), `${dataDir}/server/tls/server-ca.crt`);
  if (authority && own.writtenAtMs! - authority.writtenAtMs! < FOUNDING_MS) return;
  // Our own rotation has saved the file to the datastore.
  if ((await readEarlierTokens(cluster.host(server), dataDir)).length > 0) return;
  cluster.log.warn(
    server.name,
    `its token for agents cannot be compared with the datastore's. If it was added or changed after the first deploy, the next start fails with "newer than datastore". Then delete ${passwdFile(dataDir)} on every server, take that change back, and deploy`,
  );
}

async function bootstrapDataVia(cluster: ClusterClient, server: KnownNode): Promise<BootstrapData> {
  const login = `server:${passwordIn(await readToken(cluster, server, "server"))}`;
  const data = await (await supervisorOn(cluster, server, login)).get("/v1-k3s/server-bootstrap");
  return parseBootstrapData(JSON.stringify(data));
}

/**
 * The cluster's copy of the file, which only a running server with embedded etcd hands out. Otherwise a server's own
 * copy is the best evidence. k3s derives a key for each answer, which is slow, so a deploy asks only once.
 */
async function clusterPasswd(cluster: ClusterClient, isDeploy: boolean): Promise<Passwd | undefined> {
  const firstOf = <T>(ask: (server: KnownNode) => Promise<T | undefined>): Promise<T | undefined> =>
    Promise.any(
      cluster.servers.map(async (server) => {
        const answer = hasJoined(await cluster.recall(server)) ? await ask(server) : undefined;
        return answer ?? Promise.reject(new Failure(`${server.name} does not have it`));
      }),
    ).catch(() => undefined);
  if (!isDeploy || !cluster.bootstrapData) {
    cluster.bootstrapData = await firstOf((server) => bootstrapDataVia(cluster, server));
  }
  if (cluster.bootstrapData) return cluster.bootstrapData.passwd;
  return firstOf(async (server) => {
    const own = await passwdOnDisk(cluster, server);
    if (own) await warnIfRewritten(cluster, server, own);
    return own;
  });
}

/** The agents' own password in a server's settings, or "". Gives nothing if a hook may still write the file that holds it. */
export async function wantedAgentPassword(cluster: ClusterClient, plan: NodePlan): Promise<string | undefined> {
  const { node, facts, wanted } = plan;
  const settings = settingsWith(wanted, facts);
  const path = String(settings["agent-token-file"] ?? "");
  if (path === "") return passwordIn(String(settings["agent-token"] ?? ""));
  const toWrite = installs(plan) ? node.files[path]?.content : undefined;
  const text = toWrite ?? (await gather(cluster.host(node), { text: sh`cat ${path}` })).text;
  if (text === undefined && node.hooks.beforeInstall === undefined) {
    throw new Failure(`agent-token-file names ${path}, which is neither on ${node.name} nor in \`files\`.`);
  }
  if (text !== undefined) cluster.log.secrets.add(passwordIn(text));
  return text && passwordIn(text);
}

/** How to make the props agree with the text of a `passwd` file, if a server that wants this password does not. */
export function agentTokenAdvice(wanted: string | undefined, passwd: string): string | undefined {
  const { agents, servers } = passwordsIn(passwd);
  if (wanted === undefined || (wanted || servers) === agents) return undefined;
  return agents === servers
    ? "Take `agentToken` out, and any agent-token or agent-token-file"
    : "Set `agentToken` to the token that the cluster was founded with";
}

/** In the middle of `k3s token rotate`, the servers' password differs too, and the copy that we saw may be the old one. */
export function hasLaterAgentToken(own: Passwd, stored: Passwd): boolean {
  const [ours, theirs] = [passwordsIn(own.text), passwordsIn(stored.text)];
  const isLater = own.writtenAtMs! - stored.writtenAtMs! >= CLOCK_SKEW_MS;
  return isLater && ours.servers === theirs.servers && ours.agents !== theirs.agents;
}

async function problemsOf(cluster: ClusterClient, plan: NodePlan, stored: Passwd): Promise<string[]> {
  const { node, facts } = plan;
  const advice = agentTokenAdvice(await wantedAgentPassword(cluster, plan), stored.text);
  const own = hasJoined(facts) ? await passwdOnDisk(cluster, node) : undefined;
  const isNewer = own !== undefined && hasLaterAgentToken(own, stored);
  return [
    advice &&
      `its token for agents is not the cluster's. k3s cannot add, change or remove that token: the server would start once, and then never again. ${advice}.`,
    isNewer &&
      `it was started with another token for agents than the cluster's, so its next start would fail with "newer than datastore". Delete ${passwdFile(facts.dataDir)} on it just before you deploy; k3s then takes the cluster's copy.`,
  ].filter((problem) => typeof problem === "string");
}

/** The servers that these plans would start with another token for agents than the cluster has. */
export async function agentTokenMismatches({ cluster }: Context, plans: readonly NodePlan[]): Promise<Finding[]> {
  const starting = plans.filter(
    ({ node, action }) => node.role === "server" && ["join", "restart", "start"].includes(action.kind),
  );
  if (starting.length === 0) return [];
  const stored = await clusterPasswd(cluster, !starting[0]!.request);
  if (!stored) return differingFounders(cluster, starting);
  addPasswords(cluster.log, stored.text);
  const problems = await Promise.all(starting.map((plan) => problemsOf(cluster, plan, stored)));
  return starting.flatMap(({ node }, i) => problems[i]!.map((text) => ({ node: node.name, text })));
}

/** With no cluster yet, the servers must agree with each other. */
async function differingFounders(cluster: ClusterClient, plans: readonly NodePlan[]): Promise<Finding[]> {
  const wanted = await Promise.all(plans.map((plan) => wantedAgentPassword(cluster, plan)));
  const first = wanted.findIndex((password) => password !== undefined);
  const text = `its token for agents differs from that of ${plans[first]?.node.name}. Give all servers the same one, with \`agentToken\`.`;
  return plans.flatMap(({ node }, i) =>
    [undefined, wanted[first]].includes(wanted[i]) ? [] : { node: node.name, text },
  );
}
