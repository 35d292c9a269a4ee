import { unfinishedEncryption } from "../checks/unfinished-encryption";
import { difference, downgradeTo, driftFrom, laterBinary } from "../facts/decide";
import { type Facts, hasJoined } from "../facts/observe";
import { type NodePlan, type RestartKind, type RestartRequest, settingsWith } from "../facts/plan";
import { serviceDrift } from "../facts/start-state";
import { certificateMark, discardCertificates } from "../k3s/certificates";
import { ENCRYPTION_KEY } from "../k3s/encryption";
import { restartService, stopService } from "../k3s/service";
import { Failure } from "../local/errors";
import { type NodeSpec, nodeTimeoutSeconds, type Runtime } from "../spec/cluster";
import { type Config, isOn } from "../spec/config";
import { checksumOf } from "../spec/files";
import { minorOf } from "../spec/version";
import type { Host } from "../ssh/host";
import { type Script, sh, writeFile } from "../ssh/quote";
import { bootMark, reboot } from "./reboot";

// A command restarts nodes with no other change. The synthesized stack may hold an edit that nobody has deployed yet,
// so what a node should run is taken from its own record of what was last proved.

/** What `--drifted` does beyond an install. A plain restart leaves these alone, since the operator may mean them. */
export interface Repair {
  /** The files that were added by hand, to be moved away. */
  readonly setAside: readonly string[];
  /** The keys for joining that are to be replaced. */
  readonly join: Config;
}

export interface RepairRequest extends RestartRequest {
  readonly repair?: Repair;
}

export function repairIn(request: RepairRequest | undefined): Repair | undefined {
  return request?.repair;
}

/** A value that this kind of restart changes: the process, the boot, or the certificate. */
export async function markOf(kind: RestartKind, host: Host, facts: Facts): Promise<string> {
  if (kind === "restart") return facts.service.process;
  return kind === "reboot" ? bootMark(host) : certificateMark(host, facts);
}

function driftedFiles(facts: Facts, proved: Runtime): [path: string, checksum: string][] {
  return Object.entries(proved.files ?? {}).filter(([path, checksum]) => facts.files.get(path)?.checksum !== checksum);
}

/** What the node last proved healthy on. It throws if a restart would do more than bring that back. */
function provedOn(node: NodeSpec, facts: Facts, { encryption }: RestartRequest): Runtime {
  const { proved, change } = facts.record ?? {};
  if (!hasJoined(facts)) throw new Failure("it has not joined the cluster. Deploy first.");
  if (!proved) throw new Failure("no deploy has finished on it, so there is nothing to restart it as. Deploy first.");
  const lacksEncryption = encryption && !isOn(settingsWith(proved, facts)[ENCRYPTION_KEY]);
  const wanted = lacksEncryption
    ? { ...proved, config: { ...proved.config, [ENCRYPTION_KEY]: encryption.value } }
    : proved;
  if (change?.to && difference(wanted, change.to) !== "") {
    if (facts.encryptionJob && !encryption) throw new Failure(`${unfinishedEncryption(facts.encryptionJob)} first.`);
    throw new Failure(
      `a deploy left a change half done on it (${difference(proved, change.to)}). Deploy again to finish that, or revert the edit and deploy.`,
    );
  }
  // The record has only a file's checksum, so its text must come from the props.
  const lost = driftedFiles(facts, proved).find(([path, sum]) => checksumOf(node.files[path]?.content ?? "") !== sum);
  if (lost) {
    throw new Failure(`${lost[0]} was changed on the host, and the props no longer have its text. Deploy first.`);
  }
  return wanted;
}

const REASONS: Readonly<Record<RestartKind, string>> = {
  restart: "restart",
  reboot: "reboot",
  rotation: "new certificates",
};

export async function planRestart(request: RepairRequest, host: Host, node: NodeSpec, seen: Facts): Promise<NodePlan> {
  const { kind, mark: before, repair: { setAside = [], join = {} } = {} } = request;
  const wanted = provedOn(node, seen, request);
  // The rules for a restart must judge the files that will be there.
  const facts = setAside.length > 0 ? { ...seen, ...seen.without(setAside) } : seen;
  // The rules refuse a step down a minor version in their own words.
  const later = laterBinary(facts, wanted.version);
  const downgrade = later && minorOf(later) === minorOf(wanted.version) && downgradeTo(facts, wanted.version);
  const drift = [
    downgrade || [],
    driftFrom(downgrade ? { ...facts, binaryVersion: wanted.version } : facts, wanted) || [],
    serviceDrift(facts),
    setAside.filter((path) => seen.startFiles?.[path]).map((path) => `${path} was added`),
    Object.keys(join)
      .filter((key) => seen.joinFile?.[key] !== join[key])
      .map((key) => `the ${key} in the join file`),
    // An install that was cut short may not have reached the unit.
    request.repair && facts.record?.change && facts.installedUnder === undefined ? "an unfinished repair" : [],
  ]
    .flat()
    .join("; ");
  // A process from before an install does not run its files.
  const isRunning = !["", facts.installedUnder].includes(facts.service.process);
  if (before !== undefined && drift === "" && isRunning && ![before, ""].includes(await markOf(kind, host, facts))) {
    return { node, facts, wanted, request, action: { kind: "finish" } };
  }
  const usual = drift === "" ? REASONS[kind] : `${REASONS[kind]}, repairing drift (${drift})`;
  const reason = request.encryption?.reason ?? usual;
  return { node, facts, wanted, request, action: { kind: "restart", reason, keepsFiles: drift === "" } };
}

/** Puts back those of the `files` that were changed on the host, and leaves the rest, which may have edits pending. */
export async function repairFiles(host: Host, { node, facts, wanted }: NodePlan): Promise<void> {
  for (const [path] of driftedFiles(facts, wanted)) {
    const { content, mode = "600" } = node.files[path]!;
    await host.run(sh`${writeFile(path, content)}; chmod ${mode} ${path}`);
  }
}

/** Ends the node's process and starts the next. The caller has asked the guard. A plain restart runs `atStop` first. */
export async function restartBy(
  kind: RestartKind,
  host: Host,
  { node, facts }: NodePlan,
  atStop: readonly Script[],
): Promise<void> {
  if (kind === "reboot") return reboot(host, nodeTimeoutSeconds(node.rollout));
  if (kind === "restart") return restartService(host, node.role, atStop);
  await stopService(host, node.role);
  const areAllNew = await discardCertificates(host, facts).finally(() => restartService(host, node.role));
  const warning = `${facts.binaryVersion} cannot rotate the certificate of its HTTPS listener, and renews that by itself near its end. All others are new`;
  if (!areAllNew) host.log.warn(node.name, warning);
}
