import type { Finding } from "../../checks/check";
import { diagnose } from "../../checks/diagnose";
import { SETTLE_SECONDS } from "../../checks/quorum";
import { unfinishedEncryption } from "../../checks/unfinished-encryption";
import type { Context } from "../../cluster/context";
import { currentVersion, driftFrom } from "../../facts/decide";
import type { EncryptionCommand } from "../../facts/encryption-job";
import { encrypts, keysFile } from "../../k3s/encryption";
import { type KubeNode, NODES } from "../../k3s/objects";
import { asList, effectiveValue } from "../../spec/config";
import { runsEtcd } from "../../spec/roles";
import { compareVersions, minorOf } from "../../spec/version";
import { isUp, reportsStage, type Server } from "./survey";

// Why a `secrets-encrypt` command must not begin.

/** The first release of each minor version in which k3s supports the job. Later minor versions all do. */
const SUPPORTED_FROM: Readonly<Record<EncryptionCommand, readonly string[]>> = {
  enable: ["v1.33.10+k3s1", "v1.34.6+k3s1", "v1.35.3+k3s1"],
  "rotate-keys": ["v1.30.5+k3s1", "v1.31.1+k3s1"],
};
/** Before this, a server without etcd takes the keys from another server's disk, and not from the datastore. */
const WITHOUT_ETCD_FROM = ["v1.32.3+k3s1"];

/** The release to upgrade to, if `version` is too old. */
function upgradeFor(version: string, firsts: readonly string[]): string | undefined {
  const first = firsts.find((one) => minorOf(one) >= minorOf(version));
  return first && compareVersions(version, first) < 0 ? first : undefined;
}

function tooOld(
  { node, facts }: Server,
  command: EncryptionCommand,
  { datastore }: Pick<Context, "datastore">,
): string[] {
  const version = currentVersion(facts)!;
  const lacksEtcd = datastore === "etcd" && !runsEtcd(node.config);
  const first = upgradeFor(version, SUPPORTED_FROM[command]) ?? (lacksEtcd && upgradeFor(version, WITHOUT_ETCD_FROM));
  return first ? [`${version} is too old for \`secrets-encrypt ${command}\`. Upgrade to ${first} or later first.`] : [];
}

function ownConfiguration({ facts }: Server): string[] {
  const flags = asList(facts.settings["kube-apiserver-arg"]);
  return flags.some((flag) => /^-*encryption-provider-config=/.test(String(flag)))
    ? ["its kube-apiserver-arg sets encryption-provider-config, so k3s's keys are not the ones in use."]
    : [];
}

function otherProvider({ node, facts, files }: Server): string[] {
  const providers = [facts.settings, node.config].map((config) =>
    effectiveValue(config, "secrets-encryption-provider"),
  );
  const other = [...providers, ...(files?.providers ?? [])].find((name) => !["aescbc", "identity"].includes(name));
  return other ? [`it has the provider ${other}. k3s can change keys in stages only with aescbc, the default.`] : [];
}

/** A restart would repair that, and a rollback would then go back to files that may lack the setting. */
function drifted({ facts }: Server): string[] {
  const { proved, change } = facts.record!;
  const drift = change ? "" : driftFrom(facts, proved!);
  return drift ? [`it was changed on the host (${drift}). \`cdktf-k3s status\` says how to repair that.`] : [];
}

function unusableFiles(server: Server): string[] {
  const { files, facts, hasSetting } = server;
  const path = keysFile(facts.dataDir);
  // A start takes the datastore's copy.
  if (!isUp(server)) return [];
  if (files ? files.providers.length === 0 : hasSetting) {
    return [`${path} is missing or damaged. Copy it from another server, with \`cp -p\` or \`scp -p\`.`];
  }
  const wasDisabledHalfway = files && !encrypts(files) && files.keys.length > 1;
  return wasDisabledHalfway
    ? [`${path} has several keys, and uses none. Run \`k3s secrets-encrypt enable\` there.`]
    : [];
}

/** Whether every server encrypts, and no Secret is left from before. */
export function isEnabled(servers: readonly Server[]): boolean {
  const isPastFirstKey = ({ hasSetting, files }: Server): boolean =>
    hasSetting &&
    files !== undefined &&
    encrypts(files) &&
    (files.keys.length > 1 || !/^(prepare|rotate)-/.test(files.stage));
  return servers.every(isPastFirstKey);
}

function clusterRefusals(servers: readonly Server[], command: EncryptionCommand): string[] {
  const job = servers.map(({ facts }) => facts.encryptionJob).find((one) => one?.journal);
  if (job) return job.journal!.command === command ? [] : [`${unfinishedEncryption(job)} first.`];
  if (!servers.some(reportsStage)) return ["no server has both an API server and a kubelet, which k3s needs for this."];
  if (command === "rotate-keys") {
    return isEnabled(servers) ? [] : ["its Secrets are not all encrypted. Run `cdktf-k3s secrets-encrypt enable`."];
  }
  const texts = new Set(servers.flatMap(({ files }) => files?.text ?? []));
  return texts.size > 1 && servers.some(({ hasSetting }) => !hasSetting)
    ? [
        "its servers hold different keys for Secrets from earlier. Keep only the files that your Secrets were written with.",
      ]
    : [];
}

/** What the servers' files and releases show. */
export function encryptionRefusals(
  context: Pick<Context, "id" | "datastore">,
  servers: readonly Server[],
  command: EncryptionCommand,
): Finding[] {
  const about = (node: string, texts: readonly string[]): Finding[] => texts.map((text) => ({ node, text }));
  // `enable` then only checks, which any release can do.
  const onlyChecks = command === "enable" && isEnabled(servers) && !servers.some(({ facts }) => facts.encryptionJob);
  const ofServer = (server: Server): string[] =>
    onlyChecks
      ? []
      : [...tooOld(server, command, context), ...otherProvider(server), ...drifted(server), ...unusableFiles(server)];
  return [
    ...servers.flatMap((server) => about(server.node.name, [...ownConfiguration(server), ...ofServer(server)])),
    ...about(context.id, clusterRefusals(servers, command)),
  ];
}

/** A server that did not restart with the others could not read the Secrets. */
export function heldServers({ servers }: Pick<Context, "servers">): Finding[] {
  return servers
    .filter(({ heldBy }) => heldBy)
    .map(({ name, heldBy }) => ({
      node: name,
      text: `it is held by ${heldBy}, and every server must restart to get the key. Lift that, or remove the server.`,
    }));
}

/** A stage begins only while all servers are healthy and listed. */
export async function unreadyServers(context: Context): Promise<Finding[]> {
  const { id, cluster, servers } = context;
  const checks = await Promise.all(servers.map((node) => diagnose(context, node, SETTLE_SECONDS)));
  const unhealthy = checks.flatMap((check, i) => {
    if (check.outcome === "pass") return [];
    const state = check.outcome === "fail" ? "it is unhealthy" : "its health could not be checked";
    return { node: servers[i]!.name, text: `${state} (${check.saw}), and every server must restart to get the key.` };
  });
  if (unhealthy.length > 0) return unhealthy;
  const query = { labelSelector: "node-role.kubernetes.io/control-plane" };
  const objects = await cluster.retryApi(id, "list the servers' Nodes", (api) => api.list<KubeNode>(NODES, query));
  const text = "it is a server that `servers` does not list, so it would not get the key. List it, or delete its Node.";
  return objects
    .filter(({ metadata }) => !servers.some(({ name }) => name === metadata.name))
    .map(({ metadata }) => ({ node: metadata.name, text }));
}
