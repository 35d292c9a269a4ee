import { type Facts, hasJoined, observe, observeRecord } from "../facts/observe";
import { localApiAddress } from "../k3s/addresses";
import type { BootstrapData } from "../k3s/bootstrap-data";
import { type Etcd, ETCD_CLIENT_PORT } from "../k3s/etcd";
import type { Kubernetes } from "../k3s/kubernetes";
import { type KubeNode, nodePath } from "../k3s/objects";
import { KUBELET_PORT } from "../k3s/ports";
import { type ClientIdentity, type Endpoint, readIdentity } from "../k3s/tls";
import type { Clock } from "../local/clock";
import { Failure, messageOf, PermanentError, thoseThatSucceed } from "../local/errors";
import type { Log } from "../local/log";
import { retry } from "../local/wait";
import type { Access, NodeSpec } from "../spec/cluster";
import { effectiveValue } from "../spec/config";
import { runsApi } from "../spec/roles";
import type { Host } from "../ssh/host";
import type { Environment } from "./environment";

/** A node from the spec, or one that only the state still knows. */
export interface KnownNode extends Access, Partial<Pick<NodeSpec, "config" | "privateAddress">> {
  /** It is on its way out of the cluster, so the lock does not need it. */
  readonly isLeaving?: boolean;
}

export interface Observed {
  readonly node: KnownNode;
  readonly facts: Facts;
}

/** How many hosts are asked something at the same time. */
export const HOSTS_AT_ONCE = 20;

function once<T>(cache: Map<string, T>, key: string, make: () => T): T {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key)!;
}

/** The hosts of one cluster, and Kubernetes and etcd as seen through them. It connects to each when first needed. */
export class ClusterClient {
  private readonly hosts = new Map<string, Host>();
  private readonly facts = new Map<string, Facts>();
  private readonly apis = new Map<string, Kubernetes>();
  private readonly etcds = new Map<string, Etcd>();
  private lastLive?: KnownNode;
  /** The datastore's, from when it was last asked for. Only a token rotation or a restore changes it. */
  bootstrapData?: BootstrapData;
  readonly log: Log;
  readonly clock: Clock;

  constructor(
    readonly environment: Environment,
    /** The cluster's name in the log. */
    readonly id: string,
    readonly projectDir: string,
    readonly servers: readonly KnownNode[],
    /** Where the events of its rollouts go, and the stack that they name. */
    readonly webhook?: { readonly url: string; readonly stack?: string },
  ) {
    this.log = environment.log;
    this.clock = environment.clock;
  }

  host(node: Access): Host {
    return once(this.hosts, node.name, () => this.environment.network.host(node, this.projectDir));
  }

  async observe(node: KnownNode): Promise<Facts> {
    const facts = await observe(this.host(node), node.role, node.config ?? {}, this.facts.get(node.name));
    this.facts.set(node.name, facts);
    return facts;
  }

  /** A fresh look at those of `nodes` that answer. */
  async observeAll(nodes: readonly KnownNode[] = this.servers): Promise<Observed[]> {
    return thoseThatSucceed(nodes.map(async (node) => ({ node, facts: await this.observe(node) })));
  }

  /** The last facts seen, for a joined node's settings and identity. Its version, record and service may have changed. */
  async recall(node: KnownNode): Promise<Facts> {
    const facts = this.facts.get(node.name);
    return facts && hasJoined(facts) ? facts : this.observe(node);
  }

  /** The same for those of the servers that answer. */
  recallServers(): Promise<Observed[]> {
    return thoseThatSucceed(this.servers.map(async (node) => ({ node, facts: await this.recall(node) })));
  }

  /** The same with each one's record as it is now. */
  recallServersWithRecords(): Promise<Observed[]> {
    const look = (node: KnownNode): Promise<Facts> => {
      const last = this.facts.get(node.name);
      return last && hasJoined(last) ? observeRecord(this.host(node), last) : this.observe(node);
    };
    return thoseThatSucceed(this.servers.map(async (node) => ({ node, facts: await look(node) })));
  }

  /** Whether this client has seen the node's facts, and so has reached its host. */
  hasObserved(node: KnownNode): boolean {
    return this.facts.has(node.name);
  }

  /** Where this server's own API server listens. */
  async apiEndpoint(server: KnownNode): Promise<Endpoint> {
    const facts = await this.recall(server);
    if (!hasJoined(facts)) throw new Failure("it has not joined the cluster");
    if (!runsApi(facts.settings)) throw new Failure("it runs no API server");
    const host = this.host(server);
    const address = localApiAddress(facts.settings);
    const port = Number(effectiveValue(facts.settings, "https-listen-port"));
    const identity = readIdentity.bind(undefined, host, facts.dataDir, "admin");
    return { host, address, port, identity };
  }

  /** This server's own API server. */
  async apiOn(server: KnownNode): Promise<Kubernetes> {
    return this.clientFor(await this.apiEndpoint(server));
  }

  /** This server's own etcd member, or the member at `address` as this server reaches it. */
  async etcdOn(server: KnownNode, address?: string): Promise<Etcd> {
    const facts = await this.recall(server);
    const host = this.host(server);
    const identity = readIdentity.bind(undefined, host, facts.dataDir, "etcd");
    const endpoint = { host, address: address ?? facts.loopback, port: ETCD_CLIENT_PORT, identity };
    return once(this.etcds, `${server.name} ${endpoint.address}`, () => this.environment.network.etcd(endpoint));
  }

  /** The kubelet of this Node, as its own host reaches it. */
  async kubeletOn(node: Access, { status }: KubeNode): Promise<Kubernetes> {
    const server = this.lastLive ?? (await this.liveServer());
    const address = status.addresses?.find(({ type }) => type === "InternalIP")?.address ?? "127.0.0.1";
    const port = status.daemonEndpoints?.kubeletEndpoint.Port || KUBELET_PORT;
    return this.clientFor({ host: this.host(node), address, port, identity: () => this.adminIdentity(server) });
  }

  /** A server whose API is ready now, other than `except`, and one of `among` if that is given. */
  async liveServer(except?: Pick<Access, "name">, among?: readonly string[]): Promise<KnownNode> {
    const check = async (server: KnownNode): Promise<void> => (await this.apiOn(server)).readyz();
    return (this.lastLive = await this.firstToPass(check, "API is ready", except, among));
  }

  /** The same for a server whose etcd member serves. */
  async liveMember(except?: Pick<Access, "name">, among?: readonly string[]): Promise<KnownNode> {
    const check = async (server: KnownNode): Promise<void> => {
      if ((await this.recall(server)).datastore !== "etcd") throw new Failure("it holds no etcd member");
      await (await this.etcdOn(server)).serving();
    };
    return this.firstToPass(check, "etcd member is serving", except, among);
  }

  /** `server` if it holds an etcd member, and else one that does. */
  async withMember(server: KnownNode, except?: Pick<Access, "name">): Promise<KnownNode> {
    return (await this.recall(server)).datastore === "etcd" ? server : this.liveMember(except);
  }

  /** Whether only etcd-only servers have joined so far. Until a control plane does, there is no API and no Node. */
  async awaitsControlPlane(): Promise<boolean> {
    const withApi = this.servers.filter(({ config = {} }) => runsApi(config));
    if (withApi.length === this.servers.length) return false;
    const joined = await Promise.all(withApi.map((server) => this.recall(server).then(hasJoined, () => true)));
    return !joined.includes(true);
  }

  /** Makes calls through a live server, which is picked anew after a fault. */
  async withApi<T>(calls: (api: Kubernetes) => Promise<T>): Promise<T> {
    try {
      return await calls(await this.apiOn(this.lastLive ?? (await this.liveServer())));
    } catch (error) {
      this.lastLive = undefined;
      throw error;
    }
  }

  /** The same, tried again for a minute. `what` is such as "read its Node". */
  retryApi<T>(subject: string, what: string, calls: (api: Kubernetes) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return retry(this, subject, what, () => this.withApi(calls), signal);
  }

  getNode(name: string): Promise<KubeNode | undefined> {
    return this.withApi((api) => api.get<KubeNode>(nodePath(name)));
  }

  hasLiveServer(): Promise<boolean> {
    return this.liveServer().then(Boolean, () => false);
  }

  /** The administrator's certificate and key, from a server that has joined. */
  async adminIdentity(server: KnownNode): Promise<ClientIdentity> {
    return readIdentity(this.host(server), (await this.recall(server)).dataDir, "admin");
  }

  /** Drops what was seen of a node whose settings have changed, or of all. The connections stay. */
  forget(node?: KnownNode): void {
    if (node) this.facts.delete(node.name);
    else this.facts.clear();
    if (!node) this.bootstrapData = undefined;
    if (node?.role !== "agent") this.lastLive = undefined;
  }

  close(): void {
    for (const host of this.hosts.values()) host.close();
  }

  private clientFor(endpoint: Endpoint): Kubernetes {
    const { host, address, port } = endpoint;
    return once(this.apis, `${host.name} ${address} ${port}`, () => this.environment.network.kubernetes(endpoint));
  }

  private async firstToPass(
    check: (server: KnownNode) => Promise<void>,
    what: string,
    except?: Pick<Access, "name">,
    among?: readonly string[],
  ): Promise<KnownNode> {
    const faults: unknown[] = [];
    const tryServer = async (server: KnownNode): Promise<KnownNode> => {
      try {
        await check(server);
        return server;
      } catch (error) {
        faults.push(error);
        throw new Failure(`${server.name}: ${messageOf(error)}`);
      }
    };
    const candidates = this.servers.filter(
      (server) => !server.paused && server.name !== except?.name && (among?.includes(server.name) ?? true),
    );
    return Promise.any(candidates.map(tryServer)).catch((error: unknown) => {
      const Kind =
        faults.length > 0 && faults.every((fault) => fault instanceof PermanentError) ? PermanentError : Failure;
      throw new Kind(`no server's ${what} (${messageOf(error) || "there is no other server to ask"})`);
    });
  }
}
