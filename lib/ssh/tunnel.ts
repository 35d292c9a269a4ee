import type { Duplex } from "node:stream";
import { Failure, PermanentError } from "../local/errors";
import { type Channel, type Connection, openChannel } from "./channel";
import { ConnectionError, LOST } from "./errors";
import { quote } from "./quote";

/** sshd does not allow port forwarding, or not to this address. */
export class ForwardingForbidden extends Error {}

const ADMINISTRATIVELY_PROHIBITED = 1;
const OPEN_MS = 4_000;

/** The relay script prints this line once it has connected. */
const CONNECTED = "cdktf-k3s-connected\n";
const RELAY = `exec 3<>"/dev/tcp/$0/$1" || exit; echo ${CONNECTED.trim()}; exec 4<&0; cat <&4 >&3 & w=$!; exec 4<&-; cat <&3 & r=$!; wait -n; kill $w $r`;

export function forward(connection: Connection, address: string, port: number): Promise<Channel> {
  return connection.forward(address, port).catch((error: Error & { reason?: number }) => {
    // Only a refusal by the host has a reason.
    if (!error.reason) throw new ConnectionError(LOST);
    const Kind = error.reason === ADMINISTRATIVELY_PROHIBITED ? ForwardingForbidden : Error;
    throw new Kind(error.message.replace(/^.*open failure: /, "").toLowerCase());
  });
}

/** For an sshd that forbids forwarding: bash on the host makes the connection. */
async function relay(connection: Connection, address: string, port: number): Promise<Duplex> {
  const channel = await openChannel(connection, `bash -c ${quote(RELAY)} ${quote(address)} ${port}`);
  channel.stderr.resume();
  return new Promise((resolve, reject) => {
    let greeting = "";
    const onData = (data: Buffer): void => {
      greeting += data.toString();
      if (!greeting.endsWith(CONNECTED)) return;
      channel.off("data", onData).pause();
      resolve(channel);
    };
    channel.on("data", onData).on("close", (code?: number) => {
      const noBash = new PermanentError(
        "sshd forbids port forwarding and the host has no bash to relay. Set AllowTcpForwarding to yes or local.",
      );
      if (code === undefined) reject(new ConnectionError(LOST));
      else reject(code === 127 ? noBash : new Error("connection refused"));
    });
  });
}

/** A TCP connection that the host makes to `address`. */
export async function openTunnel(
  connection: Connection,
  address: string,
  port: number,
  onRelay?: () => void,
): Promise<Duplex> {
  const opening = forward(connection, address, port).catch((error: unknown) => {
    if (!(error instanceof ForwardingForbidden)) throw error;
    onRelay?.();
    return relay(connection, address, port);
  });
  let timer: NodeJS.Timeout | undefined;
  const limit = new Promise<never>((_, reject) => (timer = setTimeout(() => reject(new Error("no answer")), OPEN_MS)));
  try {
    return await Promise.race([opening, limit]);
  } catch (error) {
    opening.then((late) => late.destroy()).catch(() => undefined);
    if (error instanceof Failure) throw error;
    throw new Failure(`${address} port ${port}: ${(error as Error).message}`);
  } finally {
    clearTimeout(timer);
  }
}
