// A request to Kubernetes or to a kubelet, and its answer.

export interface ApiRequest {
  readonly method: "GET" | "PUT" | "PATCH" | "POST" | "DELETE";
  readonly path: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly body?: object;
  /** `user:password`, for the paths of k3s itself. */
  readonly login?: string;
  /** Makes a GET wait for so long, until the object passes. */
  readonly watch?: { readonly seconds: number; readonly until: (object: unknown) => boolean };
}

export interface ApiResponse {
  readonly status: number;
  /** The object, or the message of a refusal. */
  readonly body?: unknown;
}

export const NOT_FOUND: ApiResponse = { status: 404, body: "not found" };
export const ok = (body?: unknown): ApiResponse => ({ status: 200, body });
