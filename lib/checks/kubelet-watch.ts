import type { Kubernetes } from "../k3s/kubernetes";
import { type KubeNode, type Lease, LEASES, NODES } from "../k3s/objects";
import type { ServiceStatus } from "../k3s/service";
import type { Clock } from "../local/clock";
import {
  checkKubelet,
  checkLease,
  checkStatus,
  type Expectation,
  type KubeletObjects,
  readKubelet,
} from "./node-health";

const FRESH_MS = 500;

/** Reads a kubelet's Node and Lease for each look of a proof, and between two looks watches for what was missing. */
export class KubeletWatch {
  /** As it was last read. */
  node?: KubeNode;
  private last?: { readonly api: Kubernetes; readonly objects: KubeletObjects };
  private watched?: KubeletObjects;

  constructor(
    private readonly name: string,
    private readonly clock: Clock,
  ) {}

  readonly read = async (api: Kubernetes): Promise<KubeletObjects> => {
    const objects = this.watched ?? (await readKubelet(api, this.name));
    [this.node, this.last] = [objects[0], { api, objects }];
    return objects;
  };

  /**
   * Waits for up to `seconds` for the objects that failed the last look. What it then has serves the next look, and no
   * later one. If a watch fails, that look reads both objects, and reports what is wrong.
   */
  async awaitReports(service: ServiceStatus, expected: Expectation, seconds: number): Promise<void> {
    const { last, name, clock } = this;
    [this.last, this.watched] = [undefined, undefined];
    if (!last || seconds === 0 || checkKubelet(...last.objects, service, expected) === undefined) return;
    const watch = <T>(path: string, check: (object: T) => string | undefined): Promise<T | undefined> =>
      last.api.watch<T>(path, name, seconds, (object) => check(object) === undefined).catch(() => undefined);
    const leaseFault = (lease?: Lease): string | undefined => checkLease(lease, service, expected);
    let readyAt = 0;
    const [node, lease] = await Promise.all([
      watch<KubeNode>(NODES, (one) => checkStatus(one, service, expected)).finally(() => (readyAt = clock.now())),
      leaseFault(last.objects[1]) ? watch<Lease>(LEASES, leaseFault) : last.objects[1],
    ]);
    // A Node can stop being Ready while its Lease is waited for.
    if (node && lease && clock.now() - readyAt < FRESH_MS) this.watched = [node, lease];
  }
}
