import * as real from "../../../lib/k3s/kubernetes";
import type { Endpoint } from "../../../lib/k3s/tls";
import type { ApiRequest } from "../model/http";
import { connectionOf, valueOf } from "./host";

export class ModelKubernetes implements Pick<real.Kubernetes, keyof real.Kubernetes> {
  constructor(
    private readonly endpoint: Endpoint,
    private readonly login?: string,
  ) {}

  readyz(): Promise<void> {
    return this.send({ method: "GET", path: "/readyz" });
  }

  get<T>(path: string): Promise<T | undefined> {
    return this.send({ method: "GET", path }, true);
  }

  text(path: string): Promise<string> {
    return this.send({ method: "GET", path });
  }

  list<T>(path: string, query?: Readonly<Record<string, string>>): Promise<T[]> {
    return this.send({ method: "GET", path, query });
  }

  async watch<T>(
    path: string,
    name: string,
    seconds: number,
    isWanted: (object: T) => boolean,
  ): Promise<T | undefined> {
    const until = isWanted as (object: unknown) => boolean;
    return this.send({ method: "GET", path: `${path}/${name}`, watch: { seconds, until } }, true);
  }

  patch(path: string, body: object): Promise<void> {
    return this.send({ method: "PATCH", path, body });
  }

  put(path: string, body: object): Promise<void> {
    return this.send({ method: "PUT", path, body });
  }

  post(path: string, body: object): Promise<void> {
    return this.send({ method: "POST", path, body }, true);
  }

  create<T>(path: string, body: object): Promise<T> {
    return this.send({ method: "POST", path, body });
  }

  delete(path: string): Promise<void> {
    return this.send({ method: "DELETE", path }, true);
  }

  private async send<T>(request: ApiRequest, mayBeAbsent = false): Promise<T> {
    const { host, address, port } = this.endpoint;
    const { status, body } = valueOf(await connectionOf(host).api(address, port, { ...request, login: this.login }));
    if (status === 404 && mayBeAbsent) return undefined as T;
    if (status >= 300) throw new real.ApiError(status, String(body));
    return body as T;
  }
}
