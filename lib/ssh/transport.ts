import { spawn } from "node:child_process";
import { Duplex, type Readable, type Writable } from "node:stream";
import type { Client } from "ssh2";
import { Hopeless } from "../local/wait";
import { INPUT_VARIABLE } from "../spec/channels";
import type { Hop } from "./route";
import { ADMINISTRATIVELY_PROHIBITED, forward } from "./tunnel";

// The two ways to an sshd besides a plain socket.

interface Ends {
  readonly from: Readable;
  readonly to: Writable;
  readonly release: () => void;
}

/**
 * A socket that can be used before its ends are there, so that the limit on a login covers their opening, and that
 * closes the moment it is told to. A channel would wait for a peer that may be dead.
 */
function socketOver(opening: Promise<Ends>): Duplex {
  const whenOpen = (use: (ends: Ends) => unknown): void => void opening.then(use, () => undefined);
  const socket: Duplex = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _, done) => whenOpen(({ to }) => to.write(chunk, () => done())),
    final: () => socket.destroy(),
    destroy: (error, done) => {
      whenOpen(({ release }) => release());
      done(error);
    },
  });
  opening.then(
    ({ from, to }) => {
      from.on("data", (chunk: Buffer) => socket.push(chunk));
      to.on("error", () => undefined);
    },
    (error: Error) => socket.destroy(error),
  );
  return socket;
}

/** A connection to the hop that its jump host makes. */
export function throughJump(jump: Client, { hostName, port, via }: Hop): Duplex {
  const opening = forward(jump, hostName, port).then(
    (channel) => {
      channel.on("end", () => socket.destroy());
      return { from: channel, to: channel, release: () => channel.close() };
    },
    (error: Error & { reason?: number }) => {
      if (error.reason !== ADMINISTRATIVELY_PROHIBITED) {
        throw new Error(error.message.replace(/^.*open failure: /, "").toLowerCase());
      }
      throw new Hopeless(
        `the jump host ${via!.alias} forbids a connection to ${hostName} port ${port}. Check AllowTcpForwarding and PermitOpen in its sshd_config.`,
      );
    },
  );
  const socket = socketOver(opening);
  return socket;
}

/** The input and output of a `ProxyCommand`. */
export function throughCommand(command: string): Duplex {
  // The input holds the stack's secrets.
  const env = { ...process.env, [INPUT_VARIABLE]: undefined };
  // With `exec`, ending the child ends the command and not only a shell around it. A terminal sends Ctrl-C to it too,
  // while we still need it to get to a safe point.
  const child = spawn(process.platform === "win32" ? command : `trap '' INT; exec ${command}`, {
    shell: true,
    env,
    windowsHide: true,
  });
  const socket = socketOver(Promise.resolve({ from: child.stdout, to: child.stdin, release: () => void child.kill() }));
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (said = (said + text).slice(-1000)));
  child.on("error", (error) => socket.destroy(error));
  child.on("close", (code) => {
    const last = said.trim().split("\n").at(-1) || `exit code ${code}`;
    const Kind = code === 126 || code === 127 ? Hopeless : Error;
    socket.destroy(new Kind(`its ProxyCommand in ~/.ssh/config ended: ${last}`));
  });
  return socket;
}
