import { createHash, randomBytes } from "node:crypto";
import { readOrCreate } from "./files";
import { type Client, hasStatus } from "./http";
import { NODE_PASSWORD_FILE } from "./paths";

const SECRETS = "/api/v1/namespaces/kube-system/secrets";

const secretName = (node: string): string => `${node}.node-password.k3s`;

export const ownNodePassword = (): string =>
  readOrCreate(NODE_PASSWORD_FILE, () => `${randomBytes(16).toString("hex")}\n`);

/** The first password seen for a node name is stored; later ones must match it. */
export async function checkNodePassword(api: Client, node: string, password: string): Promise<boolean> {
  const hash = Buffer.from(createHash("sha256").update(password).digest("hex")).toString("base64");
  const secret = {
    metadata: { name: secretName(node) },
    type: "k3s.cattle.io/node-password",
    immutable: true,
    data: { hash },
  };
  try {
    return (await api.json<typeof secret>("GET", `${SECRETS}/${secretName(node)}`)).data.hash === hash;
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    await api.json("POST", SECRETS, secret);
    return true;
  }
}

export async function forgetNodePassword(api: Client, node: string): Promise<void> {
  await api.json("DELETE", `${SECRETS}/${secretName(node)}`).catch((error) => {
    if (!hasStatus(error, 404)) throw error;
  });
}
