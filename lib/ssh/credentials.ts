import { existsSync } from "node:fs";
import { type AnyAuthMethod, type ParsedKey, utils } from "ssh2";
import { messageOf } from "../local/failure";
import { readText, resolvePath } from "../local/project";
import { Hopeless } from "../local/wait";

const DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const ENCRYPTED = /passphrase|ENCRYPTED/i;

function parse(path: string): ParsedKey | Error {
  const lines = readText(path, "ssh.privateKeyFile")
    .split("\n")
    .map((line) => line.trim());
  // An encrypted key in the old PEM format needs the blank line after its headers.
  const text = lines.filter((line, i) => line !== "" || lines[i - 1]?.startsWith("DEK-Info")).join("\n");
  if (text.includes("BEGIN ENCRYPTED")) return new Error("ENCRYPTED");
  return utils.parseKey(text);
}

function agentSocket(): string | undefined {
  return process.env.SSH_AUTH_SOCK || (process.platform === "win32" ? "\\\\.\\pipe\\openssh-ssh-agent" : undefined);
}

/** The ways to log in, in the order in which to try them, and their names for a message. */
export function credentialsFor(
  username: string,
  projectDir: string,
  privateKeyFile?: string,
): { methods: AnyAuthMethod[]; tried: string } {
  const agent = agentSocket();
  const byAgent: AnyAuthMethod[] = agent ? [{ type: "agent", username, agent }] : [];

  if (privateKeyFile === undefined) {
    const keys = DEFAULT_KEYS.map((path) => resolvePath(projectDir, path))
      .filter((path) => existsSync(path))
      .flatMap((path) => {
        const key = parse(path);
        return key instanceof Error ? [] : [{ path, key }];
      });
    if (keys.length === 0 && !agent) {
      throw new Hopeless("there is no key to log in with. Set ssh.privateKeyFile, or start an SSH agent.");
    }
    return {
      methods: [...byAgent, ...keys.map(({ key }): AnyAuthMethod => ({ type: "publickey", username, key }))],
      tried: [...(agent ? ["the SSH agent's keys"] : []), ...keys.map(({ path }) => path)].join(" or "),
    };
  }

  const path = resolvePath(projectDir, privateKeyFile);
  let key: ParsedKey | Error;
  try {
    key = parse(path);
  } catch (error) {
    throw new Hopeless(messageOf(error));
  }
  if (!(key instanceof Error) && key.isPrivateKey()) {
    return { methods: [{ type: "publickey", username, key }], tried: path };
  }
  if (!(key instanceof Error)) {
    throw new Hopeless(
      `ssh.privateKeyFile: ${path} is a public key. Name the private key, usually the same file without ".pub".`,
    );
  }
  if (!ENCRYPTED.test(key.message)) {
    throw new Hopeless(
      `ssh.privateKeyFile: ${path} is not a private key in OpenSSH's or the traditional PEM format (${key.message}). \`ssh-keygen -p -f\` converts others.`,
    );
  }
  if (!agent) throw new Hopeless(`ssh.privateKeyFile: ${path} has a passphrase. Add it to an SSH agent with ssh-add.`);
  return { methods: byAgent, tried: `the SSH agent's keys, since ${path} has a passphrase` };
}
