import { Failure } from "../local/failure";
import { log } from "../local/log";
import { converge } from "./converge";
import type { Deploy } from "./deploy";
import { reachAndPlan } from "./roll";

/** Founds the cluster if every server answers and none holds a datastore. Nothing else ever founds one. */
export async function bootstrap(deploy: Deploy): Promise<void> {
  await deploy.locked(async () => {
    const plans = await Promise.all(
      deploy.servers.filter((server) => !server.paused).map((server) => reachAndPlan(deploy, server)),
    );
    const holders = plans.filter(({ facts }) => facts.datastore !== undefined).map(({ node }) => node.name);
    if (holders.length > 0) return log(deploy.id, `found the cluster on ${holders.join(", ")}; it is kept`);

    // Under `Replace`, the cluster may live on the old machines alone.
    for (const old of deploy.fleet.servers.slice(deploy.servers.length)) {
      await deploy.fleet.host(old).reach();
      if ((await deploy.fleet.observe(old)).datastore) {
        return log(deploy.id, `found the cluster on ${old.name}; it is kept`);
      }
    }

    const unseen = deploy.servers.filter((server) => server.paused).map(({ name }) => name);
    if (unseen.length > 0) {
      throw new Failure(
        `${deploy.id}: no cluster was founded, since the paused ${unseen.join(", ")} may hold one. Take \`paused\` off, or leave it out of \`servers\`.`,
      );
    }
    // An interrupted deploy may have started a founder that has written nothing yet.
    const founder = plans.find(({ facts }) => facts.record?.change && facts.settings.server === undefined) ?? plans[0]!;
    await converge(deploy, founder, deploy.description.datastore === "sqlite" ? {} : { "cluster-init": true });
  });
}
