import { type Config, effectiveValue } from "../spec/config";

/** k3s listens on the loopback address of the family that comes first in its service CIDR. */
export function loopback(settings: Config): string {
  return effectiveValue(settings, "service-cidr").split(",")[0]!.includes(":") ? "::1" : "127.0.0.1";
}

/** Where a server's API answers on its own host. */
export function localApiAddress(settings: Config): string {
  const bound = String(settings["bind-address"] ?? "0.0.0.0");
  return ["0.0.0.0", "::"].includes(bound) ? loopback(settings) : bound;
}
