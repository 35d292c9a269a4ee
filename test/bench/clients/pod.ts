import { execFileSync, spawn } from "node:child_process";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Api, isReady } from "../../e2e/support/api";
import type { ClientReport } from "../../e2e/support/client";
import { eventually } from "../../e2e/support/workloads";
import { IMAGE } from "../../lab";

// The lab's image has no TLS client. So the client is a process of this machine, with a pod's network and service account.

const COMMAND = ["sleep", "86399"];
const PODS = "/api/v1/namespaces/default/pods";

/** Starts a pod that may create ConfigMaps. It has no controller, so a drain leaves it. */
export async function createClientPod(api: Api, nodeName: string): Promise<void> {
  await api.call("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings", {
    metadata: { name: "client" },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "edit" },
    subjects: [{ kind: "ServiceAccount", name: "default", namespace: "default" }],
  });
  const containers = [{ name: "main", image: IMAGE, imagePullPolicy: "Never", command: COMMAND }];
  await api.call("POST", PODS, { metadata: { name: "client" }, spec: { nodeName, containers } });
  await eventually("the client's pod is ready", async () => isReady(await api.call("GET", `${PODS}/client`)));
}

/** Call the result to stop, and for the reports with a kept connection and with new ones. */
export function startPodClients(): () => Promise<ClientReport[]> {
  const pid = Number(execFileSync("pgrep", ["-xf", COMMAND.join(" ")], { encoding: "utf8" }));
  const program = [process.execPath, "--import", "tsx", join(__dirname, "in-pod.ts"), `/proc/${pid}/root`];
  const child = spawn("nsenter", [`--net=/proc/${pid}/ns/net`, ...program], { stdio: ["pipe", "pipe", "inherit"] });
  return async () => {
    child.stdin.end();
    return JSON.parse(await text(child.stdout)) as ClientReport[];
  };
}
