import { randomBytes } from "node:crypto";
import type { Finding } from "../../checks/check";
import { eachPlan, report } from "../../checks/findings";
import { diagnose } from "../../checks/diagnose";
import { SETTLE_SECONDS, surveyEtcd } from "../../checks/quorum";
import { UNFINISHED_ROTATION } from "../../checks/token";
import { acceptsLogin } from "../../checks/token-login";
import { agentTokenIsServers, rotationRefusals, unfitAsNewToken } from "../../checks/token-rules";
import { requireOpenWindow } from "../../checks/window";
import type { Context } from "../../cluster/context";
import { earlierTokens, readToken } from "../../cluster/token";
import type { NodePlan } from "../../facts/plan";
import { addPasswords, passwordsIn } from "../../k3s/bootstrap-data";
import { type KubeNode, NODES } from "../../k3s/objects";
import { passwdFile, sharedFilesChecksum } from "../../k3s/token-files";
import { hideTokens, type Rotation } from "../../rollout/token-journal";
import type { NodeSpec } from "../../spec/cluster";
import { passwordIn } from "../../spec/token";
import { sh } from "../../ssh/quote";
import { examineRestarts } from "../job";
import { agentsToRestart, heldServers, holdsServersToken } from "./nodes";

// All that is found out before a rotation begins. Once the datastore has the new token, there is no way but forward.

/** Where the operator sets the value of the `token` prop, such as "the file secrets/token". */
export interface TokenProp {
  readonly source: string;
}

interface ServerTokens {
  readonly token: string;
  readonly passwd: string;
  readonly sharedFiles: string;
}

async function tokensOn(
  { cluster, log }: Context,
  { node, facts }: NodePlan,
  findings: Finding[],
): Promise<ServerTokens> {
  const [host, file] = [cluster.host(node), passwdFile(facts.dataDir)];
  const token = await readToken(cluster, node, "server");
  const passwd = await host.run(sh`[ ! -e ${file} ] || cat ${file}`);
  addPasswords(log, passwd);
  const password = passwordIn(token);
  const text =
    passwordsIn(passwd).servers === password && (await acceptsLogin(cluster, node, "server", password))
      ? agentTokenIsServers(facts, passwd)
      : `it does not run with the token that is in its own files, as after \`k3s token rotate\`. See that ${node.name} has the cluster's token, and run \`cdktf-k3s rollout restart ${node.name}\` first.`;
  if (text !== undefined) findings.push({ node: node.name, text });
  return { token, passwd, sharedFiles: await host.run(sharedFilesChecksum(facts.dataDir)) };
}

/** The rotation saves one server's keys to the datastore, which would undo a change that has reached only some. */
function disagreements(id: string, all: readonly ServerTokens[]): Finding[] {
  const differ = (part: (one: ServerTokens) => string): boolean => new Set(all.map(part)).size > 1;
  return [
    differ(({ token }) => passwordIn(token)) &&
      "the servers do not all have the same token. Finish the `k3s token rotate` that was begun by hand first.",
    differ(({ sharedFiles }) => sharedFiles) &&
      "the servers do not all have the same certificate authorities and encryption keys. Finish the rotation of those first.",
  ].flatMap((text) => (text ? { node: id, text } : []));
}

const SERVER_LABELS = ["etcd", "control-plane"].map((role) => `node-role.kubernetes.io/${role}`);

/** A server that does not get the new token keeps accepting the old one, and fails at its next start. */
async function unlistedServers({ id, cluster, nodes, servers, datastore }: Context): Promise<Finding[]> {
  const objects = await cluster.retryApi(id, "list the Nodes", (api) => api.list<KubeNode>(NODES));
  const members = datastore === "etcd" ? await surveyEtcd(cluster, servers[0]!) : [];
  const labelled = objects.filter(({ metadata }) => SERVER_LABELS.some((label) => metadata.labels?.[label]));
  const names = new Set([...labelled.map(({ metadata }) => metadata.name), ...members.map(({ node }) => node)]);
  const text =
    "it is a server of the cluster that the props do not list, so it would not get the new token. List it, or remove it from the cluster.";
  return [...names].filter((name) => !nodes.some((node) => node.name === name)).map((node) => ({ node, text }));
}

async function examine(context: Context, nodes: readonly NodeSpec[], findings: Finding[]): Promise<NodePlan[]> {
  const { plans } = await examineRestarts(context, nodes, () => ({ kind: "restart" }));
  await eachPlan(plans.filter(holdsServersToken), findings, async ({ node, facts }) => {
    const health = await diagnose(context, node, SETTLE_SECONDS);
    const advice = `Repair it or remove it${node.role === "agent" ? ", or set `paused: true` on it" : ""}.`;
    const problems = [
      ...(facts.isRotatingToken ? [UNFINISHED_ROTATION] : []),
      ...rotationRefusals(facts),
      ...(health.outcome === "fail" ? [`it is unhealthy (${health.saw}). ${advice}`] : []),
      ...(health.outcome === "unknown" ? [`its health could not be checked: ${health.saw}.`] : []),
    ];
    findings.push(...problems.map((text) => ({ node: node.name, text })));
  });
  return plans;
}

/** Returns the rotation to carry out, or throws all that stands in its way. It changes nothing. */
export async function planRotation(context: Context, { source }: TokenProp): Promise<Rotation> {
  const { id, cluster, servers, description, clock } = context;
  const findings = heldServers(context);
  const refuseIfAny = (): void => {
    if (findings.length > 0) throw report(context, findings);
  };
  refuseIfAny();
  for (const server of servers) requireOpenWindow(context, server);
  const plans = await examine(context, servers, findings);
  refuseIfAny();
  const all = await eachPlan(plans, findings, (plan) => tokensOn(context, plan, findings));
  findings.push(...disagreements(id, all), ...(await unlistedServers(context)));
  refuseIfAny();

  const { token: from, passwd } = all[0]!;
  const earlier = await earlierTokens(cluster, servers);
  const to = description.token ?? randomBytes(32).toString("hex");
  const unfit = unfitAsNewToken(to, { passwd, earlier });
  if (unfit) {
    const text = `the new token comes from the \`token\` prop, which ${unfit}. Put a new one, such as the output of \`openssl rand -hex 32\`, in ${source}. Then run this again, before any deploy.`;
    findings.push({ node: id, text });
  }
  refuseIfAny();
  await examine(context, await agentsToRestart(context, passwd), findings);
  refuseIfAny();

  const startedAt = new Date(clock.now()).toISOString();
  const rotation = { format: 1, stage: "datastore", startedAt, from, to, passwd, earlier } as const;
  hideTokens(cluster, rotation);
  return rotation;
}
