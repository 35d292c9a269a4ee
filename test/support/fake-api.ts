import { ClusterClient } from "../../lib/cluster/client";
import { commandRun } from "../../lib/cluster/environment";
import { ApiError } from "../../lib/k3s/kubernetes";
import { mergePatch } from "../faults/model/objects";
import { instantClock, testEnvironment } from "./environment";

const READY = [{ type: "Ready", status: "True" }];

export const CORDON_TAINT = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

export function nodeObject(name, more = {}) {
  return mergePatch(
    { metadata: { name, labels: { "kubernetes.io/hostname": name } }, spec: {}, status: { conditions: READY } },
    more,
  );
}

/** A ready pod. "web-1" belongs to the Deployment "web", unless `more` says otherwise. */
export function podObject(name, nodeName, more = {}) {
  const app = name.replace(/-\d+$/, "");
  const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: `${app}-abc`, controller: true }];
  const metadata = {
    name,
    namespace: "default",
    uid: name,
    labels: { app, "pod-template-hash": "abc" },
    ownerReferences,
  };
  const spec = { nodeName, containers: [{ name: "main" }] };
  return mergePatch({ metadata, spec, status: { phase: "Running", conditions: READY } }, more);
}

export const ownedBy = (kind, name, apiVersion = "apps/v1") => ({
  metadata: { ownerReferences: [{ apiVersion, kind, name, controller: true }] },
});

export const NOT_READY = { status: { conditions: [{ type: "Ready", status: "False", message: "its probe fails" }] } };

/** A Kubernetes API in memory, with no controllers: a test sets each status itself. */
export class FakeApi {
  readonly objects = new Map();
  pods = [];
  /** Whether a cordon gets its taint at once, as from the controller manager. */
  followsCordons = false;
  /** Each path that was read, with its query. */
  readonly reads = [];

  constructor(...nodes) {
    for (const name of nodes) this.objects.set(`/api/v1/nodes/${name}`, nodeObject(name));
  }

  setWorkload(name, size, ready, { kind = "deployment", template = {} } = {}) {
    const isDaemon = kind === "daemonset";
    this.objects.set(`/apis/apps/v1/namespaces/default/${kind}s/${name}`, {
      metadata: { name },
      spec: {
        replicas: isDaemon ? undefined : size,
        selector: { matchLabels: { app: name } },
        template: { spec: template },
      },
      status: isDaemon ? { desiredNumberScheduled: size, numberReady: ready } : { readyReplicas: ready || undefined },
    });
  }

  async get(path) {
    this.reads.push(path);
    return this.objects.get(path);
  }

  async list(path, { fieldSelector = "", labelSelector = "" } = {}) {
    this.reads.push(`${path}?${fieldSelector}${labelSelector}`);
    const all = path.endsWith("/pods")
      ? this.pods
      : [...this.objects].filter(([key]) => key.startsWith(`${path}/`)).map(([, object]) => object);
    const [key, value] = labelSelector.split("=");
    return all
      .filter(({ spec }) => !fieldSelector || fieldSelector === `spec.nodeName=${spec.nodeName}`)
      .filter(({ metadata: { labels = {} } }) => !key || (value ? labels[key] === value : key in labels));
  }

  async post(path, object) {
    const key = `${path}/${object.metadata.name}`;
    if (this.objects.has(key)) throw new ApiError(409, "it exists");
    this.objects.set(key, object);
  }

  async patch(path, patch) {
    this.objects.set(path, mergePatch(this.objects.get(path), patch));
    if (this.followsCordons && patch.spec?.unschedulable) await this.patch(path, { spec: { taints: [CORDON_TAINT] } });
  }

  async delete(path) {
    this.objects.delete(path);
  }
}

/** A client whose one server has this API, and on whose clock each sleep passes at once. */
export function clientOf(api, { run = commandRun(), clock = instantClock(), ...more } = {}) {
  const environment = testEnvironment({ clock, run, ...more });
  const cluster = new ClusterClient(environment, "prod", ".", []);
  cluster.withApi = (calls) => calls(api);
  cluster.hasLiveServer = async () => true;
  return Object.assign(cluster, { lines: environment.lines });
}
