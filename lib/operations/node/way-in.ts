import { Failure } from "../../local/failure";
import { Hopeless, waitFor } from "../../local/wait";
import { splitAddress } from "../../spec/address";
import type { Host } from "../../ssh/host";

/** Long enough for a firewall rule that was made with the machine to take hold. */
const PATIENCE_SECONDS = 15;

/**
 * Checks that a host reaches the server that it is to join through. k3s would try on in silence for as long as the
 * node's time limit allows.
 */
export async function checkWayIn(host: Host, serverUrl: string, seconds = PATIENCE_SECONDS): Promise<void> {
  const { host: address, port } = splitAddress(serverUrl.replace("https://", ""));
  const fault = await waitFor(
    { subject: host.name, seconds, atFirst: `${serverUrl} has not answered it`, everyMs: 1000 },
    () =>
      host.tunnel(address, port!).then(
        (tunnel) => void tunnel.destroy(),
        (error: unknown) => {
          // An agent needs no tunnel for anything else, so one whose sshd makes none is left to try.
          if (error instanceof Hopeless) return undefined;
          throw error;
        },
      ),
  );
  if (fault === undefined) return;
  throw new Failure(
    `it cannot reach the cluster (${fault}). Open that port to it in the firewalls on the way. If nodes should meet on ` +
      "another network, set `privateAddress` on the servers, or `registrationAddress`.",
  );
}
