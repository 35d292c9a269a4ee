import { JOIN_KEYS } from "../checks/node-rules";
import { type Proof } from "../checks/prove";
import type { RolloutContext } from "../cluster/context";
import { driftFrom, runningRuntime } from "../facts/decide";
import { hasJoined, observeStartFiles } from "../facts/observe";
import { dataDirOf, type NodePlan, usesFiles } from "../facts/plan";
import { type HostRecord, recordChange, recordDone, recordInstalled } from "../facts/record";
import { changesToOthersFiles, describeChange, startStateOf } from "../facts/start-state";
import { syncFiles } from "../k3s/files";
import { placeImages } from "../k3s/images";
import { initCommand } from "../k3s/init";
import { install, keepPrevious, type Place, restorePrevious } from "../k3s/install";
import { serviceStatus } from "../k3s/service";
import { bringFilesBack, SET_ASIDE_DIR, setFilesAside } from "../k3s/set-aside";
import { listUnpacked, placeUnpacked, pruneUnpackedReleases } from "../k3s/unpacked";
import { messageOf } from "../local/errors";
import { counted } from "../local/lists";
import type { Config } from "../spec/config";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import { cleanUp } from "./cordon";
import { Disruption } from "./disruption";
import { runHook } from "./hooks";
import { registrationTaints } from "./metadata";
import { repairFiles, repairIn } from "./restart-request";
import { releaseOf, type Staged } from "./stage";

/** What a proof must know of the process that a restart has ended. */
export type OldProcess = Omit<Proof, "version" | "mayLackNetwork">;

/** One change to one node. It knows how far it has come, and keeps the record on the host up to date. */
export class Change {
  readonly host: Host;
  readonly disruption: Disruption;
  private readonly place: Place;
  private record: HostRecord;
  /** The process that ran when the present files were complete. */
  private replaces?: string;
  /** Whether `beforeRestart` has run, and `afterRestart` has yet to undo it. */
  private isBetweenHooks = false;
  private hasBegunInstall = false;
  /** The staged binary that the next process starts from. */
  private newBinary?: string;

  constructor(
    readonly context: RolloutContext,
    readonly plan: NodePlan,
  ) {
    const { node, facts } = plan;
    this.host = context.cluster.host(node);
    this.disruption = new Disruption(context, plan);
    this.place = { role: node.role, init: facts.init!, binDir: facts.binDir };
    // Only a deploy may take a host over for another state.
    const claim = plan.request ? facts.record! : { ...context.claim, machineId: node.machineId };
    const { proved, startState, change } = (hasJoined(facts) && facts.record) || {};
    this.record = { ...claim, format: 1, node: node.name, proved, startState, change };
  }

  /** The version that `restorePrevious` would restore. */
  get previousVersion(): string | undefined {
    return this.record.change?.previousVersion;
  }

  /** Writes the wanted binary and files under the running process. `join` is for a host that has not joined yet. */
  async install(staged: Staged, join?: Config): Promise<void> {
    const { node, facts, wanted } = this.plan;
    this.hasBegunInstall = true;
    const keeps = !this.record.change && hasJoined(facts) && facts.binaryVersion && facts.unitFlags;
    const runsProved = runningRuntime(facts) === this.record.proved && facts.service.process !== "";
    const { setAside = [], join: repairedKeys } = repairIn(this.plan.request) ?? {};
    const moved = [...new Set([...(this.record.change?.setAside ?? []), ...setAside])];
    const change = {
      to: wanted,
      previousVersion: keeps ? facts.binaryVersion : this.previousVersion,
      provedProcess: runsProved ? facts.service.process : undefined,
      setAside: moved.length > 0 || repairedKeys ? moved : undefined,
    };
    await this.begin(change, keeps ? [keepPrevious(this.place, facts.binaryStamp)] : []);
    if (setAside.length > 0) {
      await this.host.run(setFilesAside(setAside));
      this.host.log.info(node.name, `moved ${setAside.join(", ")} to ${SET_ASIDE_DIR}`);
    }

    const joining =
      join ?? Object.fromEntries(Object.entries(facts.settings).filter(([key]) => JOIN_KEYS.includes(key)));
    await placeImages(this.host, staged.images ?? [], dataDirOf(this.plan));
    if (this.plan.request) await repairFiles(this.host, this.plan);
    else if (usesFiles(this.plan)) await syncFiles(this.host, node.files);
    const installation = {
      ...staged,
      ...this.place,
      runtime: wanted,
      installer: releaseOf(this.context, this.plan).installer,
      join: { ...joining, ...repairedKeys, ...registrationTaints(node) },
    };
    // The install script does not always run, so it may neither enable the service nor have systemd drop a moved file.
    const reloads = hasJoined(facts) && (facts.isDisabled || moved.length > 0);
    const finish = sh`${reloads ? initCommand(node.role, "enable") : []}
      ${recordInstalled(node.role)}`;
    this.replaces = await install(this.host, installation, finish);
    this.newBinary = staged.binary;
    const hasNewSettings =
      join || repairedKeys || driftFrom({ ...facts, binaryVersion: wanted.version }, wanted) !== "";
    if (hasNewSettings) this.context.cluster.forget(node);
  }

  /** Restores the binary and files from before the change, under the running process. */
  async restorePrevious(): Promise<void> {
    this.newBinary = undefined;
    await this.begin({ ...this.record.change, to: undefined });
    const moved = this.record.change?.setAside;
    if (moved?.length) await this.host.run(bringFilesBack(moved));
    await restorePrevious(this.host, this.place);
    this.replaces = await this.host.run(recordInstalled(this.plan.node.role));
    this.context.cluster.forget(this.plan.node);
  }

  /** A node that joins, or whose service is stopped, has no process for the hook to prepare. */
  async beforeRestart(): Promise<void> {
    if (["join", "start"].includes(this.plan.action.kind) || this.isBetweenHooks) return;
    this.isBetweenHooks = true;
    await runHook(this.host, this.plan.node, "beforeRestart");
  }

  /** What must not happen before the running process is told to stop. */
  get atStop(): Script[] {
    return this.newBinary === undefined ? [] : [placeUnpacked(this.newBinary, dataDirOf(this.plan))];
  }

  /** The process that must be gone before the node can be proved healthy. */
  async processToReplace(): Promise<string> {
    const { node, action } = this.plan;
    return this.replaces ?? (action.kind === "start" ? "" : (await serviceStatus(this.host, node.role)).process);
  }

  /** Call it once the node is healthy again. An interrupted deploy may have been the one that ran `beforeRestart`. */
  async afterRestart(): Promise<void> {
    this.isBetweenHooks = false;
    if (this.plan.action.kind !== "join") await runHook(this.host, this.plan.node, "afterRestart");
  }

  /** Undoes the install and the `beforeRestart` hook, for a restart that has not happened. */
  async callOff(): Promise<void> {
    if (this.hasBegunInstall) await cleanUp(this.host, this.undoInstall());
    if (this.isBetweenHooks) await cleanUp(this.host, this.afterRestart());
  }

  /** Ends the change, with the wanted state proved or with the earlier one back. */
  async end(outcome: "proved" | "undone"): Promise<void> {
    if (outcome === "undone") return void (await this.host.run(recordDone(this.record)));
    const { log, name } = this.host;
    const { node, facts, wanted, action, request } = this.plan;
    // Hooks and the install script may have written files since the plan was made.
    const seen = startStateOf(await observeStartFiles(this.host, node.config, facts));
    // An agent can pass its proof on its certificate, so that says nothing of a token that someone else has written.
    const wroteToken = action.kind === "join" || request?.kind === "rotation" || repairIn(request)?.join.token;
    const earlier = wroteToken ? undefined : this.record.startState?.tokenChecksum;
    const startState = { ...seen, tokenChecksum: earlier ?? seen.tokenChecksum };
    const dataDir = dataDirOf(this.plan);
    const unpacked = await this.host.run(sh`${recordDone({ ...this.record, proved: wanted, startState })}
      ${listUnpacked(dataDir)}`);
    const kept = hasJoined(facts) ? changesToOthersFiles(facts).map(describeChange) : [];
    if (kept.length > 0) {
      log.warn(name, `these changes on the host stay, and no longer count as drift: ${kept.join("; ")}`);
    }
    await pruneUnpackedReleases(this.host, dataDir, unpacked).then(
      (count) => count > 0 && log.info(name, `deleted ${counted(count, "unpacked release")} that nothing uses`),
      (error: unknown) => log.warn(name, `old releases could not be deleted: ${messageOf(error)}`),
    );
  }

  /** Otherwise a reboot would start the new files with no guard. */
  private async undoInstall(): Promise<void> {
    const { facts, node } = this.plan;
    const { process, state } = await serviceStatus(this.host, node.role);
    // The restart has begun although its answer was lost. The next process must not start from half-restored files.
    if (process !== "" && ["deactivating", "inactive"].includes(state)) return;
    const runsPrevious =
      process === facts.service.process && (!facts.record?.change || this.record.change?.provedProcess === process);
    if (this.previousVersion === undefined || !runsPrevious) return;
    await this.restorePrevious();
    await this.end("undone");
  }

  /** The change counts as begun only once all that it can be undone from is on the host. */
  private async begin(change: HostRecord["change"], first: readonly Script[] = []): Promise<void> {
    const record = { ...this.record, change };
    await this.host.run(sh`${first}
      ${recordChange(record)}`);
    this.record = record;
  }
}
