import { expect, test } from "vitest";
import { Driver, finish } from "./model/driver";
import { product } from "./product";
import { agent, cluster } from "./stories";

test("a node is not rolled back for replicas that another node has taken down", async () => {
  const from = cluster([1], [1, 2], { rollout: { drain: {}, waitForWorkloads: { timeoutSeconds: 90 } } });
  const to = { ...from, agents: [{ ...agent(1), config: { debug: true } }, agent(2)] };
  const { world, deploy } = await new Driver(product()).scene({ name: "other node", from, to, canRevert: true });
  // The proof lasts until the API has noticed that the other node is gone.
  world.machine(agent(1).host).notReadyMs = 50_000;
  const run = deploy("first");
  await world.clock.run(600_000, () => world.witness.disruptions.length > 0);
  world.machine(agent(2).host).switchOff("abruptly");

  const { errors } = await finish(run);

  expect(errors).toEqual([expect.stringMatching(/web-2 is not Ready[^]*no fault of the node/)]);
  expect(world.witness.disruptions.map(({ node }) => node)).toEqual(["web-1"]);
});
