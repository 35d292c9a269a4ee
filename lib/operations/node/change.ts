import { install, keepPrevious, restorePrevious } from "../../k3s/install";
import { restartService, serviceStatus } from "../../k3s/service";
import { architectureOf, stageBinary, stageScript } from "../../k3s/stage";
import type { Config } from "../../spec/config";
import type { Host } from "../../ssh/host";
import type { Deploy } from "../deploy";
import { runningRuntime } from "./decide";
import { guard } from "./guard";
import { registrationTaints } from "./metadata";
import { hasJoined } from "./observe";
import type { NodePlan } from "./plan";
import { type HostRecord, recordChange, recordDone, recordInstalled } from "./record";
import { JOIN_KEYS } from "./rules";

/** Puts the downloads that a plan needs on its host. What is there already is not fetched again. */
export async function stage(
  { fleet, description }: Deploy,
  { node, facts, wanted }: NodePlan,
): Promise<{ script: string; binary?: string }> {
  const [host, installer] = [fleet.host(node), description.installer ?? {}];
  const script = await stageScript(host, installer, fleet.projectDir);
  if (facts.binaryVersion === wanted.version) return { script };
  return { script, binary: await stageBinary(host, installer, wanted.version, architectureOf(facts.machine)!) };
}

/** The steps that alter one host, each of which keeps the host's record true. */
export class Change {
  private readonly host: Host;
  private record: HostRecord;
  /** The process that ran when the present files were complete. */
  private replaces?: string;

  constructor(
    private readonly deploy: Deploy,
    private readonly plan: NodePlan,
  ) {
    const { node, facts } = plan;
    this.host = deploy.fleet.host(node);
    this.record = { ...(hasJoined(facts) ? facts.record : {}), format: 1, cluster: deploy.owner, node: node.name };
  }

  /** The version that `putBack` would restore. */
  get previousVersion(): string | undefined {
    return this.record.change?.previousVersion;
  }

  /** Writes the wanted binary and files under the running process. `join` is for a host that has not joined yet. */
  async install(staged: { script: string; binary?: string }, join?: Config): Promise<void> {
    const { node, facts, wanted } = this.plan;
    let previousVersion = this.previousVersion;
    if (!this.record.change && hasJoined(facts) && facts.binaryVersion && facts.unitFlags) {
      await keepPrevious(this.host, node.role, facts.binDir);
      previousVersion = facts.binaryVersion;
    }
    const runsProved = runningRuntime(facts) === this.record.proved && facts.service.process !== "";
    await this.begin({ to: wanted, previousVersion, provedProcess: runsProved ? facts.service.process : undefined });

    const joining =
      join ?? Object.fromEntries(Object.entries(facts.settings).filter(([key]) => JOIN_KEYS.includes(key)));
    await install(this.host, {
      ...staged,
      role: node.role,
      binDir: facts.binDir,
      runtime: wanted,
      installer: this.deploy.description.installer ?? {},
      join: { ...joining, ...registrationTaints(node) },
    });
    await this.filesComplete();
  }

  /** Restores the binary and files from before the change, under the running process. */
  async putBack(): Promise<void> {
    await this.begin({ ...this.record.change, to: undefined });
    await restorePrevious(this.host, this.plan.node.role, this.plan.facts.binDir);
    await this.filesComplete();
  }

  /** Calls off a change whose restart has not happened, so that a reboot does not carry it out unguarded. */
  async abandon(): Promise<void> {
    const { facts, node } = this.plan;
    const { process } = await serviceStatus(this.host, node.role);
    const runsPrevious =
      process === facts.service.process && (!facts.record?.change || this.record.change?.provedProcess === process);
    if (this.previousVersion === undefined || !runsPrevious) return;
    await this.putBack();
    await this.end("undone");
  }

  /** The only way in which a node is restarted. Returns the process that must give way. */
  async restart(): Promise<string> {
    const { node } = this.plan;
    await this.deploy.confirmLock();
    await guard(this.deploy, node, "final");
    await restartService(this.host, node.role);
    return this.replaces ?? "";
  }

  /** Ends the change, with the wanted state proved or with the earlier one back. */
  async end(outcome: "proved" | "undone"): Promise<void> {
    await recordDone(this.host, outcome === "proved" ? { ...this.record, proved: this.plan.wanted } : this.record);
  }

  private async begin(change: HostRecord["change"]): Promise<void> {
    this.record = { ...this.record, change };
    await recordChange(this.host, this.record);
  }

  private async filesComplete(): Promise<void> {
    this.replaces = await recordInstalled(this.host, this.plan.node.role);
    if (this.plan.node.role === "server") await this.deploy.fleet.observe(this.plan.node);
  }
}
