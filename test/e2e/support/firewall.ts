import { addressesAt } from "../../lab/network";
import { run } from "./hosts";

let tables = 0;

/** Has a host silently drop the incoming packets that match, in nftables's words. Call the result to let them in again. */
export async function dropIncoming(name: string, ...matches: string[]): Promise<() => Promise<void>> {
  const table = `inet firewall${++tables}`;
  const rules = matches.map((match) => `${match} drop\n`).join("");
  await run(name, "nft -f -", `table ${table} {\nchain input {\ntype filter hook input priority -10\n${rules}}\n}\n`);
  return async () => void (await run(name, `nft delete table ${table}`));
}

/** Closes a host's public interface to the other hosts. */
export async function admitOnlyOperator(name: string): Promise<void> {
  const operator = addressesAt(1);
  await dropIncoming(
    name,
    `iifname "eth0" ip saddr != ${operator.public}`,
    `iifname "eth0" meta l4proto { tcp, udp } ip6 saddr != ${operator.public6}`,
  );
}
