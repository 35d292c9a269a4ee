import { readFileSync } from "node:fs";
import { join } from "node:path";
import { addHost, installHaproxy, type LabHost } from "../../lab";
import { run } from "./hosts";

const PAGE = readFileSync(join(__dirname, "../../../docs/how-to/use-a-load-balancer.md"), "utf8");

/** The page's HAProxy config, for these servers. */
export function documentedConfig(servers: readonly LabHost[]): string {
  return /```haproxy\n([^`]*)/.exec(PAGE)![1]!.replace(/192\.0\.2\.1(\d)/g, (_, n) => servers[n - 1]!.host);
}

/** A listener with the usual TCP check, which gives a connection to one server and no other. */
export function plainConfig(servers: readonly LabHost[], port: number): string {
  const lines = servers.map(({ name, host }) => `  server ${name} ${host}:6443 check inter 2s\n`);
  return `defaults\n  mode tcp\n  timeout connect 2s\n  timeout client 4h\n  timeout server 4h\n  retries 0\nlisten plain\n  bind :${port}\n${lines.join("")}`;
}

/** The page's hooks, for a balancer at this address. */
export function documentedHooks(balancer: string): { beforeRestart: string; afterRestart: string } {
  const hook = (name: string): string =>
    new RegExp(`${name}: \`([^\`]*)`).exec(PAGE)![1]!.replaceAll("192.0.2.10", balancer);
  return { beforeRestart: hook("beforeRestart"), afterRestart: hook("afterRestart") };
}

/** Starts a host with Debian's HAProxy, and returns its address. */
export async function startBalancer(name: string, config: string): Promise<string> {
  const { host } = await addHost(name);
  await installHaproxy(name);
  await run(
    name,
    "cat > /etc/haproxy/haproxy.cfg; systemd-run -q -p Type=notify haproxy -Ws -f /etc/haproxy/haproxy.cfg",
    config,
  );
  return host;
}
