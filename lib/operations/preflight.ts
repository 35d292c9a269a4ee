import pLimit from "p-limit";
import { bullets, Failure, messageOf } from "../local/failure";
import { log } from "../local/log";
import type { NodeSpec } from "../spec/cluster";
import {
  type Finding,
  generationStep,
  type Sighting,
  skipsEtcdStep,
  strangers,
  unwelcomeJoiners,
  versionSkew,
} from "./cluster-rules";
import type { Deploy } from "./deploy";
import { stage } from "./node/change";
import { hasJoined } from "./node/observe";
import { installs, type NodePlan, planNode } from "./node/plan";
import { refusals } from "./node/rules";
import { checkHealth, type HealthReport } from "./preflight-health";
import { despiteLosses } from "./reconnect";
import { LOOK_WIDTH } from "./roll";
import { skippedLeaves } from "./skipped-leaves";
import { takeSnapshot } from "./snapshot";
import { tokenMismatch } from "./token";

/** Runs `check` for each item side by side, and turns what it throws into a finding about the item's node. */
async function each<T, R>(
  items: readonly T[],
  nodeOf: (item: T) => NodeSpec,
  findings: Finding[],
  width: number,
  check: (item: T) => Promise<R>,
): Promise<R[]> {
  const results = await pLimit(width).map(items, (item) =>
    check(item).then(
      (result): R[] => [result],
      (error: unknown) => (findings.push({ node: nodeOf(item).name, text: messageOf(error) }), []),
    ),
  );
  return results.flat();
}

/** Nodes with the same problem share a line. */
function report({ id, nodes }: Deploy, findings: readonly Finding[]): Failure {
  const order = new Map(nodes.map(({ name }, i) => [name, i]));
  const byText = new Map<string, string[]>();
  for (const { node, text } of findings.toSorted((a, b) => (order.get(a.node) ?? 0) - (order.get(b.node) ?? 0))) {
    byText.set(text, [...(byText.get(text) ?? []), node]);
  }
  const lines = [...byText].map(
    ([text, names]) =>
      `${names.slice(0, 8).join(", ")}${names.length > 8 ? ` and ${names.length - 8} more` : ""}: ${text}`,
  );
  return new Failure(
    `${id}: preflight found ${lines.length === 1 ? "a problem" : `${lines.length} problems`}. No node was restarted.\n${bullets(lines)}`,
  );
}

async function snapshotFirst(
  deploy: Deploy,
  plans: readonly NodePlan[],
  old: readonly Sighting[],
  { healthyServers, isWhole }: HealthReport,
): Promise<void> {
  const servers = plans.filter(({ node }) => node.role === "server");
  const replacesServers = old.length > 0 && servers.some(({ action }) => action.kind === "join");
  if (!replacesServers && !servers.some(({ action }) => action.kind === "restart")) return;
  if (deploy.datastore === "external")
    return log(deploy.id, "no snapshot is taken of an external datastore; its backups are yours");
  const others = servers.filter((plan) => hasJoined(plan.facts) && !healthyServers.includes(plan));
  await takeSnapshot(
    deploy,
    [...healthyServers, ...old, ...others].filter(({ facts }) => facts.datastore),
  ).catch((error: unknown) => {
    if (isWhole) {
      throw new Failure(
        `${deploy.id}: no node was restarted, since the snapshot before it failed. Fix that and deploy again.\n${messageOf(error)}`,
      );
    }
    log(
      deploy.id,
      `warning: no snapshot could be taken (${messageOf(error)}); going on, since this deploy may be the repair`,
    );
  });
}

function announce({ id }: Deploy, plans: readonly NodePlan[]): void {
  const count = (kind: string): number => plans.filter(({ action }) => action.kind === kind).length;
  if (plans.some(skipsEtcdStep)) {
    log(
      id,
      "warning: v1.34 brings etcd 3.6. If this cluster ever lost a server, go through v1.33.7+k3s3 or later first, or the removed member may come back",
    );
  }
  log(
    id,
    `preflight passed on ${plans.length} ${plans.length === 1 ? "host" : "hosts"}: ${count("join")} to install, ${count("restart")} to restart, ${count("hold")} held`,
  );
}

/** Finds out all that can be known before the first change, stages the downloads, and takes the snapshot. */
export async function preflight(deploy: Deploy): Promise<void> {
  const findings: Finding[] = [];
  const contacted = deploy.nodes.filter((node) => !node.paused);
  // Waiting for a machine to boot costs nothing, so all are waited for at once.
  const reached = await each(
    contacted,
    (node) => node,
    findings,
    Infinity,
    (node) =>
      deploy.fleet
        .host(node)
        .reach()
        .then(() => node),
  );

  await deploy.locked(async () => {
    const plans = await each(
      reached,
      (node) => node,
      findings,
      LOOK_WIDTH,
      (node) => planNode(deploy, node),
    );
    const old = (await deploy.fleet.observeAll(deploy.oldServers)).filter(({ facts }) => hasJoined(facts));
    const sawAllServers =
      deploy.fleet.servers.length === plans.filter(({ node }) => node.role === "server").length + old.length;
    const misfits = strangers([...old, ...plans], sawAllServers);
    findings.push(
      ...misfits,
      ...versionSkew(plans),
      ...generationStep(plans, old),
      ...unwelcomeJoiners(plans, old),
      ...(await skippedLeaves(deploy, plans)),
      ...(await tokenMismatch(deploy, [...plans, ...old])),
    );
    const fit = plans.filter((plan) => {
      const problems = refusals(plan, deploy.datastore);
      findings.push(...problems.map((text) => ({ node: plan.node.name, text })));
      return problems.length === 0;
    });
    const [health] = await Promise.all([
      checkHealth(deploy, misfits.length > 0 ? [] : plans),
      each(
        fit.filter(installs),
        ({ node }) => node,
        findings,
        LOOK_WIDTH,
        (plan) => despiteLosses(deploy.fleet.host(plan.node), () => stage(deploy, plan)),
      ),
    ]);
    findings.push(...health.findings);
    if (findings.length > 0) throw report(deploy, findings);
    announce(deploy, plans);
    await snapshotFirst(deploy, plans, old, health);
  });
}
