import { Etcd, ETCD_CLIENT_PORT } from "../k3s/etcd";
import { Kubernetes } from "../k3s/kubernetes";
import { readIdentity } from "../k3s/tls";
import { Failure, messageOf } from "../local/failure";
import { Hopeless } from "../local/wait";
import type { Access, NodeSpec } from "../spec/cluster";
import { effectiveValue } from "../spec/config";
import { Host } from "../ssh/host";
import { type Facts, hasJoined, observe } from "./node/observe";

export type FleetNode = Access & Partial<Pick<NodeSpec, "config" | "privateAddress">>;

function once<T>(cache: Map<string, T>, key: string, make: () => T): T {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key)!;
}

function loopback({ settings }: Facts): string {
  return effectiveValue(settings, "service-cidr").split(",")[0]!.includes(":") ? "::1" : "127.0.0.1";
}

/** The hosts of one cluster, and Kubernetes and etcd as seen through them. It connects to each when first needed. */
export class Fleet {
  private readonly hosts = new Map<string, Host>();
  private readonly facts = new Map<string, Facts>();
  private readonly apis = new Map<string, Kubernetes>();
  private readonly etcds = new Map<string, Etcd>();
  private lastLive?: FleetNode;

  constructor(
    /** The cluster's name in the log. */
    readonly id: string,
    readonly projectDir: string,
    readonly servers: readonly FleetNode[],
  ) {}

  host(node: Access): Host {
    return once(this.hosts, node.name, () => new Host(node, this.projectDir));
  }

  async observe(node: FleetNode): Promise<Facts> {
    const facts = await observe(this.host(node), node.role, node.config ?? {});
    this.facts.set(node.name, facts);
    return facts;
  }

  /** The last facts seen, for what does not change once a node has joined. */
  async recall(node: FleetNode): Promise<Facts> {
    const facts = this.facts.get(node.name);
    return facts && hasJoined(facts) ? facts : this.observe(node);
  }

  /** This server's own API server. */
  async apiOn(server: FleetNode): Promise<Kubernetes> {
    const facts = await this.recall(server);
    if (!hasJoined(facts)) throw new Failure("it has not joined the cluster");
    const host = this.host(server);
    const bound = String(facts.settings["bind-address"] ?? "0.0.0.0");
    const address = ["0.0.0.0", "::"].includes(bound) ? loopback(facts) : bound;
    const port = Number(effectiveValue(facts.settings, "https-listen-port"));
    const identity = readIdentity.bind(undefined, host, facts.dataDir, "admin");
    return once(
      this.apis,
      `${server.name} ${address} ${port}`,
      () => new Kubernetes({ host, address, port, identity }),
    );
  }

  /** This server's own etcd member, or the member at `address` as this server reaches it. */
  async etcdOn(server: FleetNode, address?: string): Promise<Etcd> {
    const facts = await this.recall(server);
    const host = this.host(server);
    const identity = readIdentity.bind(undefined, host, facts.dataDir, "etcd");
    const endpoint = { host, address: address ?? loopback(facts), port: ETCD_CLIENT_PORT, identity };
    return once(this.etcds, `${server.name} ${endpoint.address}`, () => new Etcd(endpoint));
  }

  /** A server whose API is ready now, other than `except`, and one of `among` if that is given. */
  async liveServer(except?: Access, among?: readonly string[]): Promise<FleetNode> {
    const faults: unknown[] = [];
    const tryServer = async (server: FleetNode): Promise<FleetNode> => {
      try {
        await (await this.apiOn(server)).readyz();
        return server;
      } catch (error) {
        faults.push(error);
        throw new Failure(`${server.name}: ${messageOf(error)}`);
      }
    };
    const candidates = this.servers.filter(
      (server) => !server.paused && server.name !== except?.name && (among?.includes(server.name) ?? true),
    );
    this.lastLive = await Promise.any(candidates.map(tryServer)).catch((error: unknown) => {
      const Kind = faults.length > 0 && faults.every((fault) => fault instanceof Hopeless) ? Hopeless : Failure;
      throw new Kind(`no server's API is ready (${messageOf(error) || "there is no other server to ask"})`);
    });
    return this.lastLive;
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

  close(): void {
    for (const host of this.hosts.values()) host.close();
  }
}
