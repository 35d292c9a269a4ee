import { Resource } from "@cdktf/provider-null/lib/resource";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Fn, Op, TerraformVariable, Token } from "cdktf";
import ssh2 from "ssh2";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { addHost, addressesOf } from "../../lab";
import { Api } from "../support/api";
import { isInstalled, recordStarts, run, startWatchedHosts } from "../support/hosts";
import { fails, labProps, Project, succeeds } from "../support/project";

describe("a cluster behind a bastion, with a sudo password and a key that are sensitive Terraform values", () => {
  const NODES = ["server-1", "agent-1"];
  const markers = [];
  let lab, project, bastionKey, env;
  let printed = "";

  /** Gives the hosts a new key and password, and takes the old ones away. */
  async function rotate() {
    const pair = ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256 });
    const password = `marker-${randomBytes(8).toString("hex")}`;
    for (const name of [...NODES, "bastion"]) {
      await run(name, "cat > /home/guest/.ssh/authorized_keys", pair.public);
      await run(name, "chpasswd", `guest:${password}\n`);
    }
    markers.push(password, ...pair.private.split("\n").slice(3, -3));
    env = { TF_VAR_key: pair.private, TF_VAR_password: password };
  }

  /** Like a tls_private_key, the key is unknown until its resource is made, and goes with it. */
  function access(stack) {
    const secret = (name) => new TerraformVariable(stack, name, { type: "string", sensitive: true }).stringValue;
    const key = new Resource(stack, "generated", { triggers: { pem: secret("key") } });
    return {
      ssh: {
        user: "guest",
        privateKey: Token.asString(Fn.conditional(Op.eq(key.id, "0"), "none", Fn.lookup(key.triggers, "pem"))),
        sudoPassword: secret("password"),
        bastion: { host: addressesOf("bastion").public, hostKey: bastionKey },
      },
    };
  }

  /** Runs Terraform as in a fresh checkout: only the state and the committed files are left from before. */
  async function terraform(args, outcome = succeeds) {
    rmSync(join(project.dir, "cdktf.out"), { recursive: true, force: true });
    await project.synth(access);
    const output = await outcome(project.terraform(args, env));
    const files = readdirSync(project.stackDir, { recursive: true, withFileTypes: true }).filter(
      (entry) => entry.isFile() && !entry.parentPath.includes("providers"),
    );
    printed += output + files.map((file) => readFileSync(join(file.parentPath, file.name), "utf8")).join("");
    return output;
  }
  const nodeNames = async () => {
    const { items } = await new Api(project.kubeconfig, [lab.servers[0].host]).via(
      lab.servers[0].host,
      "GET",
      "/api/v1/nodes",
    );
    return items.map(({ metadata }) => metadata.name).sort();
  };

  beforeAll(async () => {
    lab = await startWatchedHosts({ servers: 1, agents: 1 });
    await addHost("bastion");
    bastionKey = await run("bastion", "cat /etc/ssh/ssh_host_ed25519_key.pub");
    const hidden = ({ name }) => ({ name, host: addressesOf(name).private });
    project = new Project({
      ...labProps(lab),
      servers: lab.servers.map(hidden),
      agents: lab.agents.map(hidden),
      apiAddress: lab.servers[0].host,
      hooks: { beforeUninstall: "[ ! -e /etc/not-yet ]" },
      rollout: { nodeTimeoutSeconds: 120 },
    });
    await rotate();
  });
  afterAll(() => project?.remove());

  test("is deployed, with a log to read, and then plans nothing", async () => {
    expect(await terraform(["apply"])).toMatch(/agent-1 {2}ready/);

    expect(await nodeNames()).toEqual(["agent-1", "server-1"]);
    await terraform(["plan", "-detailed-exitcode"]);
  });

  test("restarts and removes nothing when both secrets change", async () => {
    const starts = recordStarts(NODES);
    await rotate();

    const output = await terraform(["apply"]);

    expect(output).toContain('prod_logins["privateKey"] must be replaced');
    expect(output).not.toContain("local-exec");
    expect(await starts()).toEqual([]);
    expect(await nodeNames()).toEqual(["agent-1", "server-1"]);
  });

  test("loses its agent, with the new secrets", async () => {
    project.edit({ agents: [] });

    await terraform(["apply"]);

    expect(await isInstalled("agent-1")).toBe(false);
    expect(await nodeNames()).toEqual(["server-1"]);
  });

  test("is destroyed, also after an attempt that failed", async () => {
    await run("server-1", "touch /etc/not-yet");
    expect(await terraform(["destroy"], fails)).toMatch(/server-1 was not removed: .*beforeUninstall/s);
    await run("server-1", "rm /etc/not-yet");

    await terraform(["destroy"]);

    expect(await isInstalled("server-1")).toBe(false);
  });

  test("has shown no secret in any output, in the stack's folder or in a host's journal", async () => {
    const journals = await Promise.all([...NODES, "bastion"].map((name) => run(name, "journalctl")));
    const everything = printed + journals.join("");

    expect(markers.filter((marker) => everything.includes(marker))).toEqual([]);
    expect(printed).toContain("Destroy complete");
  });
});
