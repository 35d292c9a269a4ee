// Installs and upgrades three servers and a pool on the model of the hosts, and prints what that cost. Argument: AGENTS
import type { Description } from "../../../lib/spec/description";
import { emptyState } from "../../faults/model/plan";
import { Apply } from "../../faults/model/terraform";
import { World } from "../../faults/model/world";
import { product } from "../../faults/product";
import { poolUpgrade } from "../../faults/stories";
import { type Cost, peakMiB } from "./cost";
import { ownCpuSeconds } from "./own-time";

/** In the model's time. */
const LIMIT_MS = 3_600_000;

async function main(size: number): Promise<void> {
  const [world, state] = [new World(0), emptyState()];
  const atStart = peakMiB();
  const deploy = async (name: string, description: Description): Promise<Cost> => {
    world.witness.calls = [];
    const cpuSeconds = await ownCpuSeconds(async () => {
      const apply = new Apply(name, world, product(), description, state);
      await world.clock.run(LIMIT_MS, () => apply.isOver);
      if (!apply.isOver || apply.errors.length > 0) {
        throw new Error(`The ${name} failed: ${apply.errors[0] ?? "it hung"}`);
      }
    });
    return { cpuSeconds, peakMiB: peakMiB() - atStart, requests: world.witness.calls.length };
  };
  const { from, to } = poolUpgrade(size, Math.ceil(size / 10));
  const serverConfig = { ...to.serverConfig, "cluster-cidr": "10.0.0.0/13" };
  const install = await deploy("install", { ...from!, serverConfig });
  console.log(JSON.stringify({ install, upgrade: await deploy("upgrade", { ...to, serverConfig }) }));
}

void main(Number(process.argv[2]));
