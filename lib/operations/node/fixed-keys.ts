import { overlayConfigs } from "../../k3s/config-files";
import { howToAllow, isAllowed } from "../../local/overrides";
import { type Config, effectiveValue, SECRET_KEYS } from "../../spec/config";
import { passwordIn } from "../../spec/token";
import { hasJoined, isForeign } from "./observe";
import type { NodePlan } from "./plan";

const NEW_CLUSTER = "Build a new cluster with the new value, and move the workloads";
const ENCRYPTION = "Follow k3s's procedure for `k3s secrets-encrypt`, which restarts the servers in steps";

/** Keys that a rolling restart cannot change, each with the procedure that can. */
const FIXED_KEYS: Readonly<Record<string, string>> = {
  "cluster-cidr": NEW_CLUSTER,
  "service-cidr": NEW_CLUSTER,
  "cluster-dns": NEW_CLUSTER,
  "cluster-domain": NEW_CLUSTER,
  "flannel-backend": "Plan an outage: pods on different backends cannot reach each other, and each node needs a reboot",
  "secrets-encryption": ENCRYPTION,
  "secrets-encryption-provider": ENCRYPTION,
  "https-listen-port": "Plan an outage: every node and kubeconfig has the old port",
  "data-dir": "Remove the node, and add it again with the new folder",
  "disable-etcd": "Remove the server, and add it again with the new role",
  "agent-token": "Agents keep the token that they joined with, so each must be removed and added again",
  "datastore-endpoint": "It names another server or database. Move the data there first",
};

/** What counts of a key. The login and the options of a datastore may change. */
function essence(config: Config, key: string): string {
  if (key === "agent-token") return passwordIn(String(config[key] ?? ""));
  if (key === "datastore-endpoint") return String(config[key] ?? "").replace(/^.*(@|:\/\/)|\?.*$/gs, "");
  return effectiveValue(config, key);
}

export function fixedKeys({ facts, wanted }: NodePlan): string[] {
  const proved = facts.record?.proved && overlayConfigs([facts.record.proved.config, ...facts.otherDropIns]);
  const before = isForeign(facts) ? facts.settings : proved;
  if (!before || !hasJoined(facts) || isAllowed("unsafe-config")) return [];
  const after = overlayConfigs([wanted.config, ...facts.otherDropIns]);
  return Object.entries(FIXED_KEYS).flatMap(([key, procedure]) => {
    const [from, to] = [essence(before, key), essence(after, key)];
    const isSecret = SECRET_KEYS.includes(key);
    // Agents that joined with the servers' token keep working, and a change of datastore has a rule of its own.
    if (from === to || (isSecret && from === "") || (key === "datastore-endpoint" && to === "")) return [];
    const values = isSecret ? "" : ` from ${JSON.stringify(from || "false")} to ${JSON.stringify(to || "false")}`;
    return [
      `changing ${key}${values} would break the running cluster. ${procedure}. To roll it out anyway, ${howToAllow("unsafe-config")}.`,
    ];
  });
}
