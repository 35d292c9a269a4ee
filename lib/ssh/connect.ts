import { Client, type ServerHostKeyAlgorithm } from "ssh2";
import { Failure } from "../local/failure";
import type { Access } from "../spec/cluster";
import { credentialsFor } from "./credentials";
import { HostKeys } from "./host-keys";

/** The host did not answer or stopped answering. What was running on it may or may not have finished. */
export class ConnectionError extends Failure {}

export class LoginRefused extends ConnectionError {}

const HANDSHAKE_MS = 10_000;
const KEEPALIVE_MS = 5_000;

const ALGORITHMS: ServerHostKeyAlgorithm[] = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  "rsa-sha2-512",
  "rsa-sha2-256",
];

function preferring(type: string | undefined): ServerHostKeyAlgorithm[] {
  const gives = (algorithm: string): boolean =>
    algorithm === type || (type === "ssh-rsa" && algorithm.startsWith("rsa-"));
  return [...ALGORITHMS.filter(gives), ...ALGORITHMS.filter((algorithm) => !gives(algorithm))];
}

const CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: "the port is closed",
  "client-timeout": "the host does not answer",
  EHOSTUNREACH: "the host does not answer",
  ENETUNREACH: "there is no route to it",
  ENOTFOUND: "the name is not in DNS",
  EAI_AGAIN: "the name is not in DNS",
};

/** Makes one attempt to log in. */
export async function connect({ host, machineId, ssh }: Access, projectDir: string): Promise<Client> {
  const { user = "root", port = 22 } = ssh;
  const { methods, tried } = credentialsFor(user, projectDir, ssh.privateKeyFile);
  const hostKeys = new HostKeys(projectDir, host, port, machineId);
  const serverHostKey = preferring(hostKeys.knownType());
  const client = new Client();

  return new Promise((resolve, reject: (error: Error) => void) => {
    const fail = (cause: string, Kind = ConnectionError): void =>
      reject(new Kind(`SSH to ${user}@${host} port ${port} failed: ${cause}`));
    client.on("ready", () => resolve(client.setNoDelay(true)));
    client.on("close", () => fail("the host closed the connection"));
    client.on("error", ({ level, code, message }: Error & { level?: string; code?: string }) => {
      if (level === "agent") return; // ssh2 goes on to the next method.
      if (level === "client-authentication") fail(`it did not accept ${tried}`, LoginRefused);
      else fail(CAUSES[code ?? level ?? ""] ?? message);
      client.destroy();
    });
    client.connect({
      host,
      port,
      username: user,
      authHandler: methods,
      readyTimeout: HANDSHAKE_MS,
      keepaliveInterval: KEEPALIVE_MS,
      keepaliveCountMax: 5,
      algorithms: { serverHostKey },
      hostVerifier: (key: Buffer): boolean => {
        try {
          hostKeys.verify(key);
          return true;
        } catch (error) {
          reject(error as Error);
          return false;
        }
      },
    });
    client.setNoDelay(true);
  });
}
