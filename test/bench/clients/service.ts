import type { Api } from "../../e2e/support/api";
import { container, eventually, runDeployment } from "../../e2e/support/workloads";
import type { LabHost } from "../../lab";

export const NODE_PORT = 30080;

/** Answers the requests of one connection. Once its pod is stopping, it asks the client to close, as web servers do. */
const HANDLER = String.raw`#!/bin/sh
while read -r line; do
  [ "$line" = "$END_OF_HEADERS" ] || continue
  [ -e /tmp/stopping ] && connection=close || connection=keep-alive
  printf 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: %s\r\n\r\nok' "$connection"
  [ "$connection" = keep-alive ] || exit
done`;

/** It goes on serving for 3 s after its signal, while the nodes take it out of the Service. */
const SERVER = `printf %s "$HANDLER" > /tmp/handler; chmod +x /tmp/handler
trap 'sleep 1; touch /tmp/stopping; sleep 2; exit' TERM
nc -ll -p 8080 -e /tmp/handler & wait`;

/** Runs a web server with two replicas on different nodes, a disruption budget and a NodePort. */
export async function runWebService(api: Api, nodes: readonly LabHost[]): Promise<void> {
  const selector = { matchLabels: { app: "web" } };
  const apart = [{ labelSelector: selector, topologyKey: "kubernetes.io/hostname" }];
  const env = Object.entries({ HANDLER, END_OF_HEADERS: "\r" }).map(([name, value]) => ({ name, value }));
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 2 };
  await runDeployment(api, "web", 2, {
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } },
    containers: [{ ...container(), command: ["sh", "-c", SERVER], env, readinessProbe }],
  });
  await api.call("POST", "/apis/policy/v1/namespaces/default/poddisruptionbudgets", {
    metadata: { name: "web" },
    spec: { minAvailable: 1, selector },
  });
  await api.call("POST", "/api/v1/namespaces/default/services", {
    metadata: { name: "web" },
    spec: { type: "NodePort", selector: selector.matchLabels, ports: [{ port: 8080, nodePort: NODE_PORT }] },
  });
  for (const { name, host } of nodes) {
    await eventually(`${name} serves the NodePort`, async () => (await fetch(`http://${host}:${NODE_PORT}`)).text());
  }
}
