import pLimit from "p-limit";
import { addHost, type LabHost } from "../../lab";
import { LIGHT_MARKER } from "../../lab/standin/launcher/paths";
import type { Json } from "./api";
import { run, watchHost } from "./hosts";

/** Dozens of hosts that boot at once would each take longer than the lab waits. */
const BOOT_WIDTH = 4;

/** Adds watched hosts, from agent-1 on, on which the stand-in runs no kubelet and no containerd. */
export function addLightAgents(count: number): Promise<LabHost[]> {
  const names = Array.from({ length: count }, (_, i) => `agent-${i + 1}`);
  return pLimit(BOOT_WIDTH).map(names, async (name) => {
    const host = await addHost(name);
    await run(name, `touch ${LIGHT_MARKER}`);
    await watchHost(name);
    return host;
  });
}

/** When a light agent posted that its Node is Ready, in milliseconds. */
export function readyAt(node: Json): number {
  const { message } = node.status.conditions.find(({ type }: Json) => type === "Ready");
  const [, time] = /is ready at (\S+)$/.exec(message) ?? [];
  if (time === undefined) throw new Error(`${node.metadata.name} is no light agent that is Ready: ${message}`);
  return Date.parse(time);
}
