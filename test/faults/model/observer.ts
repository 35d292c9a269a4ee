import type { HostView, View } from "../evidence";
import type { Work } from "../shell/shell";
import { nodeOf } from "./etcd";
import { BINARY } from "./layout";
import type { Machine } from "./machine";
import { readiness } from "./objects";
import type { World } from "./world";

const LOCKS = "/run/cdktf-k3s";
const LAPSE_MS = 20_000;

function locksOn({ disk, uptimeMs }: Machine): string[] {
  return (disk.list(LOCKS) ?? [])
    .flatMap((lock) => (disk.list(`${LOCKS}/${lock}`) ?? []).map((file) => `${lock}/${file}`))
    .filter(
      (path) => !path.includes("/.") && uptimeMs - parseInt(disk.file(`${LOCKS}/${path}`)!.text) * 1000 < LAPSE_MS,
    );
}

/** Writes through each server in turn, and looks at the world itself. */
export class Observer {
  readonly acknowledged: number[] = [];

  constructor(private readonly world: World) {
    world.clock.spawn(this.write());
  }

  view(): View {
    const { machines, clusters, clock, ledger } = this.world;
    const all = [...clusters.values()];
    return {
      hosts: [...machines.values()].filter(({ isOn }) => isOn).map((machine) => this.viewHost(machine)),
      members: all.flatMap((etcd) =>
        etcd.stored.members.map((member) => ({ node: nodeOf(member), isServingVoter: etcd.serves(member) })),
      ),
      nodes: all
        .flatMap(({ stored }) => [...stored.objects.nodes.values()])
        .map((node) => ({
          name: node.name,
          isReady: readiness(node, clock.now) === "True",
          isCordoned: node.patched.spec.unschedulable ?? false,
          taints: node.patched.spec.taints
            ?.map(({ key }) => key)
            .filter((key) => !key.startsWith("node.kubernetes.io/")),
        })),
      configMaps: all.flatMap(({ stored }) => [...stored.objects.configMaps.keys()]),
      outages: ledger.outages,
    };
  }

  private viewHost(machine: Machine): HostView {
    const { k3s, address, services, disk, jobs } = machine;
    const readable = k3s?.servesApi ? new Set(k3s.seat!.etcd.stored.log) : undefined;
    return {
      address,
      machineId: machine.id,
      isInstalled: services.some((service) => service.isInstalled) && disk.file(BINARY) !== undefined,
      runs: k3s && { node: k3s.name, version: k3s.version, config: k3s.config },
      isActive: k3s?.isReady ?? false,
      startedMidInstall: k3s?.startedMidInstall ?? false,
      missingWrites: readable ? this.acknowledged.filter((value) => !readable.has(value)).length : 0,
      scripts: jobs.size,
      locks: locksOn(machine),
    };
  }

  private *write(): Work {
    for (let value = 0; ; yield 1000) {
      for (const etcd of this.world.clusters.values()) {
        for (const member of etcd.stored.members) {
          const isUp = this.world.machine(member.address).k3s?.servesApi;
          if (isUp && etcd.write(member, ++value)) this.acknowledged.push(value);
        }
      }
    }
  }
}
