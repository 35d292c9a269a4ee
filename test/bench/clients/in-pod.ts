// Writes through the `kubernetes` Service until its input ends, and prints two reports. Argument: the pod's root folder
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { startClient } from "../../e2e/support/client";

async function main(root: string): Promise<void> {
  const read = (name: string): string =>
    readFileSync(`${root}/var/run/secrets/kubernetes.io/serviceaccount/${name}`, "utf8");
  const target = { host: "10.43.0.1", port: 443, login: { ca: read("ca.crt"), token: read("token") } };
  const stops = [true, false].map((keepAlive) => startClient(() => target, keepAlive));
  await text(process.stdin);
  console.log(JSON.stringify(await Promise.all(stops.map((stop) => stop()))));
}

void main(process.argv[2]!);
