import { Kubernetes } from "../../k3s/kubernetes";

import { readIdentity } from "../../k3s/tls";
import { Failure, messageOf } from "../../local/failure";
import { keepSecret, log } from "../../local/log";
import { Hopeless, persist, waitFor } from "../../local/wait";
import { apiUrl, splitAddress } from "../../spec/address";
import type { NodeSpec } from "../../spec/cluster";
import { type Config, effectiveValue, itemsOf } from "../../spec/config";
import { sh } from "../../ssh/quote";
import type { Deploy } from "../deploy";
import { deleteNode, removeMember } from "../expel";
import type { FleetNode } from "../fleet";
import { describeFaults, surveyEtcd } from "../quorum";
import { type Facts, hasJoined } from "./observe";
import { isRenewingLease } from "./presence";

async function liveServer({ fleet, servers, id }: Deploy, node: NodeSpec): Promise<FleetNode> {
  return persist(node.name, "find a server to join through", () =>
    // A server that stays comes first, since the node remembers the one that it joined through.
    fleet
      .liveServer(
        node,
        servers.map(({ name }) => name),
      )
      .catch(() => fleet.liveServer(node))
      .catch(async (error: unknown) => {
        const joined = await Promise.all(
          fleet.servers.map((server) => fleet.observe(server).then(hasJoined, () => true)),
        );
        if (joined.includes(true)) throw error;
        throw new Hopeless(
          "every server is empty, so there is no cluster to join, and none is founded unasked. If Terraform has just replaced their machines, see whether the old ones still run. Otherwise restore a snapshot, or, to start a new and " +
            `empty cluster, deploy with TF_CLI_ARGS_apply=-replace=null_resource.${id}_bootstrap in the environment.`,
        );
      }),
  );
}

/** Clears what an earlier machine of this name left in etcd, and checks that etcd can take a member. */
async function makeRoomInEtcd({ fleet }: Deploy, node: NodeSpec, facts: Facts, via: FleetNode): Promise<void> {
  const obstacle = await waitFor({ subject: node.name, seconds: 20, everyMs: 500 }, async () => {
    const members = await surveyEtcd(fleet, via);
    const earlier = members.find(
      (member) => member.node === node.name && (member.name !== facts.memberName || facts.hasTombstone),
    );
    if (earlier?.isServing) {
      throw new Hopeless(
        `another machine, at ${earlier.address}, is still the etcd member ${node.name}. Stop it, or give this one a new name.`,
      );
    }
    if (earlier) await removeMember(fleet, earlier, via);
    return describeFaults(members, node.name) || undefined;
  });
  if (obstacle !== undefined) {
    throw new Failure(
      `${obstacle}, and etcd takes no new member meanwhile. Bring that server back, or remove it from \`servers\`.`,
    );
  }
}

/** Deletes the Node and password of an earlier machine of this name, once it is plain that it is gone. */
async function clearEarlierNode({ fleet }: Deploy, node: NodeSpec): Promise<void> {
  if (node.role === "agent" && (await isRenewingLease(fleet, node.name))) {
    throw new Failure(
      `another machine is still running as the Node ${node.name}. Stop it, or give this one a new name.`,
    );
  }
  await deleteNode(fleet, node.name);
}

/** Servers meet where etcd does. Agents may be further away, and use the address that the server gives out. */
async function addressOf(deploy: Deploy, via: FleetNode, joiner: NodeSpec): Promise<string> {
  const { settings, memberName, datastore } = await deploy.fleet.recall(via);
  const advertised =
    joiner.role === "agent" ? itemsOf(settings["advertise-address"] ?? settings["node-external-ip"])[0] : undefined;
  const members = datastore === "etcd" ? await (await deploy.fleet.etcdOn(via)).members() : [];
  return via.privateAddress ?? advertised ?? members.find((member) => member.name === memberName)?.address ?? via.host;
}

/** Whether this cluster answers the host at that address. A virtual IP may exist only once something is installed. */
async function answersAt(
  { fleet }: Deploy,
  node: NodeSpec,
  via: FleetNode,
  address: string,
  defaultPort: number,
): Promise<boolean> {
  const { host, port = defaultPort } = splitAddress(address);
  const identity = readIdentity.bind(undefined, fleet.host(via), (await fleet.recall(via)).dataDir, "admin");
  return new Kubernetes({ host: fleet.host(node), address: host, port, identity }).readyz().then(
    () => true,
    (error: unknown) => (log(node.name, `registrationAddress does not answer yet (${messageOf(error)})`), false),
  );
}

/** The keys with which a node joins through the live server `via`. */
export async function joinKeys(
  deploy: Deploy,
  node: NodeSpec,
  via: FleetNode,
): Promise<{ server: string; token: string }> {
  const { fleet, description } = deploy;
  const { dataDir, settings } = await fleet.recall(via);
  const tokenFiles = node.role === "agent" ? sh`cat agent-token 2>/dev/null || cat token` : sh`cat token`;
  const token = (await fleet.host(via).run(sh`cd ${dataDir}/server; ${tokenFiles}`)).trim();
  keepSecret(token);
  keepSecret(token.split(":").at(-1)!);
  const port = Number(effectiveValue(settings, "https-listen-port"));
  const shared = description.registrationAddress;
  const isShared = shared !== undefined && (await answersAt(deploy, node, via, shared, port));
  return { server: apiUrl(isShared ? shared : await addressOf(deploy, via, node), port), token };
}

/** Readies the cluster for an empty host, and returns the keys with which that host joins. */
export async function prepareJoin(deploy: Deploy, node: NodeSpec, facts: Facts): Promise<Config> {
  const via = await liveServer(deploy, node);
  if (node.role === "server") await makeRoomInEtcd(deploy, node, facts, via);
  await clearEarlierNode(deploy, node);
  const keys = await joinKeys(deploy, node, via);
  log(node.name, `joining through ${keys.server}`);
  return keys;
}
