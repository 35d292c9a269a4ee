import { setTimeout as sleep } from "node:timers/promises";
import { grouped } from "../../../lib/local/lists";
import { Api } from "../../e2e/support/api";
import { documentedConfig, documentedHooks, plainConfig, startBalancer } from "../../e2e/support/balancer";
import { type ClientReport, startClient, type Target } from "../../e2e/support/client";
import { namesOf, recordStarts, type Start, startWatchedHosts } from "../../e2e/support/hosts";
import { labProps, Project, succeeds } from "../../e2e/support/project";
import type { LabInfo } from "../../lab";
import { restart, stage } from "../bare-loop";
import type { Samples } from "../samples";
import { createClientPod, startPodClients } from "./pod";
import { NODE_PORT, runWebService } from "./service";

// The requests that fail during an upgrade, for the clients that people have.

const PLAIN_PORT = 7443;
/** The clients run for this long before and after. */
const MARGIN_MS = 3_000;
const CONNECTIONS = ["kept", "new"] as const;

/** Starts a client with a kept connection and one with new ones. The result stops them. */
type Clients = () => Promise<() => Promise<ClientReport[]>>;

/** Clients that start apart do not send at the same moments. */
const APART_MS = 13;

function callersOf(target: () => Target): Clients {
  return async () => {
    const stops: (() => Promise<ClientReport>)[] = [];
    for (const connection of CONNECTIONS) {
      stops.push(await sleep(APART_MS).then(() => startClient(target, connection === "kept")));
    }
    return () => Promise.all(stops.map((stop) => stop()));
  };
}

/** Such as "0.1 s after server-2 stopped". */
function moment(at: number, starts: readonly Start[]): string {
  const last = starts.findLast(({ downAt }) => downAt - 500 < at);
  return last ? `${((at - last.downAt) / 1000).toFixed(2)} s after ${last.name} stopped` : "before the first stop";
}

function report(samples: Samples, name: string, { sent, failures }: ClientReport, starts: readonly Start[]): void {
  if (sent === 0) throw new Error(`${name} sent nothing`);
  samples.add(`failed requests: ${name}`, failures.length, "");
  const key = ({ sentAt, cause }: ClientReport["failures"][number]): string =>
    cause + moment(sentAt, starts).replace(/^\S+/, "");
  for (const [, same] of grouped(failures, key)) {
    const [first, last] = [same[0]!, same.at(-1)!];
    const seconds = ((last.sentAt - first.sentAt) / 1000).toFixed(1);
    samples.note(
      `${name}: ${same.length} of ${sent}, ${first.cause}, from ${moment(first.sentAt, starts)} for ${seconds} s`,
    );
  }
}

async function whileCalling(
  samples: Samples,
  lab: LabInfo,
  of: string,
  clients: Readonly<Record<string, Clients>>,
  upgrade: () => Promise<unknown>,
): Promise<void> {
  const starts = recordStarts(namesOf(lab));
  const stops: Awaited<ReturnType<Clients>>[] = [];
  for (const start of Object.values(clients)) stops.push(await start());
  let reports: ClientReport[][];
  try {
    await sleep(MARGIN_MS);
    await samples.time(`upgrade with clients: ${of}`, upgrade);
    await sleep(MARGIN_MS);
  } finally {
    reports = await Promise.all(stops.map((stop) => stop()));
  }
  const seen = await starts();
  for (const [i, client] of Object.keys(clients).entries()) {
    for (const [j, connection] of CONNECTIONS.entries()) {
      report(samples, `${client}, ${connection}: ${of}`, reports[i]![j]!, seen);
    }
  }
}

/** One run of each measure, on hosts of its own. */
export async function runClients(samples: Samples): Promise<void> {
  if (!process.env.LAB_RELEASES) throw new Error("The clients need real k3s, since the stand-in has no Services.");
  const lab = await startWatchedHosts({ servers: 3, agents: 2 });
  const [older, newer] = lab.versions as [string, string];
  const plain = plainConfig(lab.servers, PLAIN_PORT);
  const balancer = await startBalancer("balancer", documentedConfig(lab.servers) + plain);
  const unlisted = await startBalancer("unlisted", plain);
  const servers = lab.servers.map((server) => ({ ...server, hooks: documentedHooks(balancer) }));
  const project = new Project({ ...labProps(lab), servers, apiAddress: balancer });
  try {
    await project.deploy();
    const api = new Api(
      project.kubeconfig,
      lab.servers.map(({ host }) => host),
    );
    const nodes = [...lab.servers, ...lab.agents];
    await Promise.all([runWebService(api, nodes), createClientPod(api, lab.agents[0]!.name)]);
    let nodeThatIsUp = nodes.at(-1)!;
    const through = (host: string, port: number): Clients => callersOf(() => ({ host, port, login: api.login }));
    const HAProxy = through(balancer, 6443);
    const Service = callersOf(() => ({ host: nodeThatIsUp.host, port: NODE_PORT }));
    const counted = { "TCP check": through(unlisted, PLAIN_PORT), pod: () => Promise.resolve(startPodClients()) };

    const deploy = async (): Promise<void> => {
      const apply = project.terraform(["apply"]);
      const switching = apply.says(new RegExp(`${nodes[1]!.name} +ready in`)).then(() => (nodeThatIsUp = nodes[0]!));
      await Promise.all([succeeds(apply), switching]);
    };
    await project.edit({ version: newer }).synth();
    const all = { HAProxy, Service, "TCP check with hooks": through(balancer, PLAIN_PORT), ...counted };
    await whileCalling(samples, lab, "product", all, deploy);

    await project.edit({ version: older, rollout: { drain: {} } }).synth();
    nodeThatIsUp = nodes.at(-1)!;
    await whileCalling(samples, lab, "product, draining", { HAProxy, Service }, deploy);

    // What fails here too is not the product's doing.
    await stage(lab, newer);
    await whileCalling(samples, lab, "plain loop", { HAProxy, ...counted }, async () => {
      for (const node of nodes) await restart(api, node, newer);
    });
  } finally {
    project.remove();
  }
}
