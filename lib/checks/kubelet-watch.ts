import type { Kubernetes } from "../k3s/kubernetes";
import { type KubeNode, type Lease, LEASES, NODES } from "../k3s/objects";
import type { ServiceStatus } from "../k3s/service";
import { checkKubelet, type Expectation, isRenewed, type KubeletObjects, readKubelet } from "./node-health";

/** Reads a kubelet's Node and Lease for each look of a proof, and between two looks watches for what was missing. */
export class KubeletWatch {
  /** As it was last read. */
  node?: KubeNode;
  private last?: { readonly api: Kubernetes; readonly objects: KubeletObjects };
  private watched?: KubeletObjects;

  constructor(private readonly name: string) {}

  readonly read = async (api: Kubernetes): Promise<KubeletObjects> => {
    const objects = this.watched ?? (await readKubelet(api, this.name));
    [this.node, this.last] = [objects[0], { api, objects }];
    return objects;
  };

  /**
   * Waits for up to `seconds` for each object that failed the last look. What it then has serves the next look, and no
   * later one. If a watch fails, that look reads both objects, and reports what is wrong.
   */
  async awaitReports(service: ServiceStatus, expected: Expectation, seconds: () => number): Promise<void> {
    const { last, name } = this;
    [this.last, this.watched] = [undefined, undefined];
    if (!last || checkKubelet(...last.objects, service, expected) === undefined) return;
    const watch = <T>(path: string, isWanted: (object: T) => boolean): Promise<T | undefined> =>
      last.api.watch(path, name, seconds(), isWanted).catch(() => undefined);
    const isNew = (lease?: Lease): boolean => isRenewed(lease, service, expected);
    const lease = isNew(last.objects[1]) ? last.objects[1] : await watch<Lease>(LEASES, isNew);
    // The Node comes second, since it can stop being Ready, and a Lease that was renewed stays so.
    const node = lease && (await watch<KubeNode>(NODES, (one) => !checkKubelet(one, lease, service, expected)));
    this.watched = node && [node, lease];
  }
}
