import type { Context } from "../cluster/context";
import { type KubeNode } from "../k3s/objects";
import { awaitStart, type ServiceStatus } from "../k3s/service";
import { Failure, PermanentError } from "../local/errors";
import { waitFor } from "../local/wait";
import { type NodeSpec, nodeTimeoutSeconds } from "../spec/cluster";
import { mayStayActivating, settledStatus } from "./add-ons";
import { awaitPass } from "./check";
import { KubeletWatch } from "./kubelet-watch";
import { checkNode, type Expectation, OLD_PROCESS_RUNS, readReports } from "./node-health";

/** The node itself is shown to be unhealthy. Only this is a reason to roll it back. */
export class NodeFault extends PermanentError {}

/** Its k3s keeps exiting, and its log says why. */
export class Crash extends NodeFault {}

export interface Proof extends Expectation {
  /** No one saw what the old process wrote last, so the Lease must advance while we watch. */
  readonly mustSeeRenewal?: boolean;
}

/** With systemd's 5 s between starts, a crash loop shows in under half a minute. */
const CRASHES = 3;
/** Servers that start together, and one that joins, can exit a few times on their way up. */
const CRASHES_WITH_OTHERS = 8;
/** A k3s that is still starting can ignore SIGTERM, and systemd kills it after 90 s. */
const STOP_SECONDS = 100;
/** How long one request waits for the service to start. */
const START_SECONDS = 8;
/** How long one request waits for a kubelet, which reports every 10 s while it starts. */
const REPORT_SECONDS = 12;

/** Keeps the old process's stop from using up the new one's time. The proof judges whether it did stop. */
async function awaitStop(
  context: Context,
  node: NodeSpec,
  replaces: string,
  look: () => Promise<ServiceStatus>,
): Promise<ServiceStatus | undefined> {
  let service: ServiceStatus | undefined;
  await waitFor(context, { subject: node.name, seconds: STOP_SECONDS, atFirst: "k3s is restarting" }, async () => {
    service = await look().catch(() => undefined);
    return service?.process === replaces ? OLD_PROCESS_RUNS : undefined;
  });
  return service;
}

/**
 * Waits for fresh evidence that the node is healthy, and returns its Node from that evidence. It throws a `NodeFault`
 * for evidence that it is not.
 */
export async function prove(context: Context, node: NodeSpec, proof: Proof): Promise<KubeNode | undefined> {
  const { cluster, clock } = context;
  const seconds = nodeTimeoutSeconds(node.rollout);
  const startsWithOthers =
    node.role === "server" && context.servers.length > 1 && (!context.sequential || !proof.replaces);
  let service: ServiceStatus | undefined;
  let deadline = Infinity;
  const atMost = (limit: number): number => Math.max(0, Math.min(limit, Math.floor((deadline - clock.now()) / 1000)));
  const lookAtService = async (): Promise<ServiceStatus> => {
    const wait = { ...proof, restarts: service?.restarts ?? 0 };
    const limit = atMost(mayStayActivating(context, node) ? 0 : START_SECONDS);
    return (service = await awaitStart(cluster.host(node), node.role, { ...wait, seconds: limit }));
  };
  let unjudged = proof.replaces ? await awaitStop(context, node, proof.replaces, lookAtService) : undefined;

  deadline = clock.now() + seconds * 1000;
  const kubelet = new KubeletWatch(node.name, clock);
  let expected: Expectation = proof;
  let fewestRestarts = Infinity;
  const check = await awaitPass(context, { subject: node.name, seconds, atFirst: "k3s is starting" }, async () => {
    // A watch would hide the next exit of a k3s that has exited before.
    const hasExited = service !== undefined && service.restarts > fewestRestarts;
    if (service) await kubelet.awaitReports(service, expected, hasExited ? 0 : atMost(REPORT_SECONDS));
    const seen = unjudged ?? (await lookAtService());
    unjudged = undefined;
    const status = await settledStatus(context, node, seen);
    // Our own restart sets the counter back.
    fewestRestarts = Math.min(fewestRestarts, status.restarts);
    const crashes = status.restarts - fewestRestarts;
    if (crashes >= (startsWithOthers ? CRASHES_WITH_OTHERS : CRASHES)) {
      throw new Crash(`k3s exited ${crashes} times after it was started`);
    }
    const result = await checkNode(context, node, status, expected, kubelet.read);
    if (result.outcome !== "pass" || !proof.mustSeeRenewal || expected.before) return result;
    expected = { ...proof, before: { renewed: (await readReports(context, node)).renewed } };
    return checkNode(context, node, status, expected, kubelet.read);
  });
  if (check.outcome === "pass") return kubelet.node;
  if (check.outcome === "unknown") throw new Failure(`after ${seconds} s, it could not be checked: ${check.saw}`);
  // An agent cannot come up without a server, which is no fault of the agent.
  if (node.role === "agent") await context.cluster.liveServer();
  throw new NodeFault(`after ${seconds} s, ${check.saw}`);
}
