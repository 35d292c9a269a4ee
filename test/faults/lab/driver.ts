import { setTimeout as sleep } from "node:timers/promises";
import type { Description } from "../../../lib/spec/description";
import { Api, uidOf } from "../../e2e/support/api";
import { namesOf, run, startWatchedHosts } from "../../e2e/support/hosts";
import { runnersIn } from "../../e2e/support/processes";
import { Project, type Running } from "../../e2e/support/project";
import { eventually } from "../../e2e/support/workloads";
import { startWriter } from "../../e2e/support/writer";
import { type LabInfo, onHost } from "../../lab";
import type { Evidence, View } from "../evidence";
import { judge } from "../verdict";
import { findLeader, serves, watchEtcd } from "./etcd-watch";
import { HOSTS, propsAfter, type Schedule } from "./schedule";
import { strike } from "./strike";
import { noteStarts, view } from "./view";

const WRITE_MS = 500;
/** How long a struck host gets to recover, and a cluster to settle. */
const PATIENCE_SECONDS = 60;

export interface Trial {
  readonly violations: string[];
  /** The nodes that were stopped, once for each time. */
  readonly stopped: string[];
  readonly transcript: string;
}

const patiently = (check: () => Promise<boolean>): Promise<unknown> =>
  eventually("", check, PATIENCE_SECONDS).catch(() => undefined);

/** Runs schedules with real Terraform, SSH and hosts, one after another on one cluster. */
export class Driver {
  private constructor(
    private readonly lab: LabInfo,
    readonly project: Project,
    private readonly api: Api,
    private readonly uid: string,
  ) {}

  /** Makes the cluster that the schedule with this seed starts from. */
  static async before(seed: number): Promise<Driver> {
    const lab = await startWatchedHosts({ ...HOSTS, hasSmallDisks: true });
    await Promise.all(namesOf(lab).map(noteStarts));
    const project = new Project(propsAfter(seed - 1, lab));
    await project.deploy();
    const api = new Api(
      project.kubeconfig,
      lab.servers.map(({ host }) => host),
    );
    return new Driver(lab, project, api, await api.uid());
  }

  /** Runs the story's deploy with the fault, lets the fault pass, and deploys again. `tamper` gets the first stack. */
  async run(schedule: Schedule, tamper?: (stackDir: string) => void): Promise<Trial> {
    const { lab, project, api } = this;
    const wanted = propsAfter(schedule.seed, lab);
    await project.edit(wanted).synth();
    tamper?.(project.stackDir);
    const rival = schedule.fault === "a second deploy starts" ? await project.copy() : undefined;
    const stopWatching = watchEtcd(api, lab.servers, lab.agents);
    const stopWriter = startWriter(api, undefined, WRITE_MS);
    const deploys: Running[] = [];
    const apply = (of: Project): Running => deploys[deploys.push(of.terraform(["apply"])) - 1]!;

    try {
      const deploy = apply(project);
      await schedule.step.reached(deploy);
      const leader = (): Promise<string> => eventually("a leader", () => findLeader(lab.servers));
      const victim = await strike({ ...schedule, deploy, findLeader: leader, startRival: () => apply(rival!) });
      await this.wipeAbandoned((await deploy.done).output);
      if (victim) await patiently(() => this.hasRecovered());

      await project.synth();
      const before = await view(api, lab);
      const nextAt = Date.now();
      const { code, output } = await apply(project).done;
      const error = code === 0 ? undefined : output.slice(-2000);
      const next = { name: "next", error, hadWork: output.includes("local-exec"), before, after: await view(api, lab) };
      const disruptions = (await stopWatching()).map((it) => ({ ...it, deploy: it.at < nextAt ? "first" : "next" }));
      const { acknowledged, lost } = await stopWriter();

      const evidence = async (settled: View): Promise<Evidence> => ({
        wanted: { agentPools: [], ...wanted } as Description,
        clusters: await this.countClusters(),
        acknowledgedWrites: acknowledged,
        disruptions,
        hung: [],
        next,
        settled: { ...settled, hosts: settled.hosts.map((host) => ({ ...host, missingWrites: lost.length })) },
      });
      let violations: string[] = [];
      await patiently(async () => {
        const strays = deploys
          .flatMap(({ pid }) => runnersIn(pid))
          .map(({ pid }) => `stray: the runner ${pid} is left`);
        violations = [...judge(await evidence(await view(api, lab))), ...strays];
        return error !== undefined || !violations.some((violation) => /later$|^stray|^lock/.test(violation));
      });
      const outputs = await Promise.all(deploys.map(async ({ done }) => (await done).output));
      const stopped = disruptions.filter(({ kind }) => kind === "restart").map(({ node }) => node);
      return { violations, stopped, transcript: outputs.join("\n") };
    } finally {
      await Promise.allSettled([stopWatching(), stopWriter()]);
      // A Terraform that was killed leaves its providers.
      await Promise.allSettled(deploys.map(async (running) => running.kill()));
      rival?.remove();
    }
  }

  /** A leave passes over a host that does not answer, and tells the operator to wipe it. */
  private async wipeAbandoned(output: string): Promise<void> {
    for (const [, name] of output.matchAll(/(\S+) {2}warning: its host is left as it is/g)) {
      await run(name!, "/usr/local/bin/k3s*-uninstall.sh; rm -rf /var/lib/cdktf-k3s");
    }
  }

  /** Whether each service that is trying to run is up, with its etcd member. */
  private async hasRecovered(): Promise<boolean> {
    const { servers, agents } = this.lab;
    const looks = [...servers, ...agents].map(async (node) => {
      const isServer = servers.includes(node);
      const line = `[ -x /usr/local/bin/k3s ] && systemctl is-active ${isServer ? "k3s" : "k3s-agent"}`;
      const state = (await onHost(node.name, line)).stdout.trim();
      return state === "active" ? !isServer || serves(node) : ["", "inactive"].includes(state);
    });
    return (await Promise.all(looks)).every(Boolean) && sleep(1000, true);
  }

  private async countClusters(): Promise<number> {
    const { api, uid } = this;
    const answers = api.servers.map((host) =>
      api.via(host, "GET", "/api/v1/namespaces/kube-system").then(uidOf, () => uid),
    );
    // A second cluster would have an authority of its own, and turn this client away.
    const authorities = this.lab.servers.map(({ name }) =>
      onHost(name, "cat /var/lib/rancher/k3s/server/tls/server-ca.crt"),
    );
    const known = (await Promise.all(authorities)).map(({ stdout }) => stdout).filter(Boolean);
    return Math.max(new Set([uid, ...(await Promise.all(answers))]).size, new Set(known).size);
  }
}
