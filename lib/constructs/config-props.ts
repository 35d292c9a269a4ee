import type { IResolvable } from "cdktf";
import type { Reference } from "./secret-props";

/** Keys and values of k3s's own `config.yaml`. A later layer's scalar wins, and its lists append. */
export type K3sConfig = Readonly<
  Record<string, string | number | boolean | IResolvable | Reference | readonly (string | number)[] | undefined>
>;
