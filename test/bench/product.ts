import { Api } from "../e2e/support/api";
import { commandSucceeds, installedCommand } from "../e2e/support/command";
import { namesOf, run, startWatchedHosts } from "../e2e/support/hosts";
import { labProps, Project, succeeds } from "../e2e/support/project";
import { emptyRunner } from "../e2e/support/runner";
import type { LabInfo } from "../lab";
import { deleteOtherReleases } from "./bare-loop";
import { fromFarAway } from "./far-away";
import { timeInstall } from "./install";
import type { Samples } from "./samples";
import { type Bench, upgrade } from "./upgrade";
import { whileWriting } from "./writes";

const COMMAND_RUNS = 3;

/** What Terraform and the starts of Node take of an upgrade. */
async function upgradeNothing({ samples, project, api }: Bench, version: string): Promise<void> {
  const copy = await project.edit({ version }).copy();
  emptyRunner(copy.stackDir);
  const apply = (): Promise<string> => succeeds(copy.terraform(["apply"]));
  await whileWriting(api, () => samples.time("part: Terraform with empty runners", apply)).finally(() => copy.remove());
}

/** By the hosts' own count of what arrives at their port. */
async function connectionsDuring(lab: LabInfo, work: () => Promise<unknown>): Promise<number> {
  const rule =
    "table inet count {\nchain input {\ntype filter hook input priority 0\ntcp dport 22 tcp flags == syn counter\n}\n}\n";
  await Promise.all(namesOf(lab).map((name) => run(name, "nft -f -", rule)));
  await work();
  const lists = await Promise.all(
    namesOf(lab).map((name) => run(name, "nft list table inet count; nft delete table inet count")),
  );
  return lists.reduce((sum, list) => sum + Number(/packets (\d+)/.exec(list)![1]), 0);
}

async function whileQuiet({ samples, lab, project }: Bench): Promise<void> {
  const plan = (): Promise<string> => succeeds(project.terraform(["plan", "-detailed-exitcode"]));
  const status = (): Promise<unknown> => commandSucceeds(project, "status");
  samples.add(
    "SSH connections: plan",
    await connectionsDuring(lab, () => samples.time("plan with no changes", plan)),
    "",
  );
  samples.add("SSH connections: status", await connectionsDuring(lab, status), "");
  for (let i = 0; i < COMMAND_RUNS; i++) await samples.time("command: status", status);
  await samples.time("part: k3s --version, on all hosts at once", () =>
    Promise.all(namesOf(lab).map((name) => run(name, "/usr/local/bin/k3s --version"))),
  );
}

/** One run of each of the product's measures, on hosts of its own. */
export async function runProduct(samples: Samples): Promise<void> {
  installedCommand();
  const lab = await startWatchedHosts({ servers: 3, agents: 2 });
  const [older, newer] = lab.versions as [string, string];
  const project = new Project(labProps(lab));
  try {
    await project.synth();
    const api = await timeInstall(samples, lab, "product", async () => {
      await succeeds(project.terraform(["apply"]));
      return new Api(
        project.kubeconfig,
        lab.servers.map(({ host }) => host),
      );
    });
    const bench = { samples, lab, project, api };
    await upgrade(bench, "product", newer);
    await deleteOtherReleases(lab);
    await fromFarAway([...lab.servers, ...lab.agents], 100, (env) =>
      upgrade(bench, "product, 100 ms away", older, env),
    );
    await whileQuiet(bench);
    await upgradeNothing(bench, newer);
  } finally {
    project.remove();
  }
}
