import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { LocalProvider } from "@cdktf/provider-local/lib/provider";
import { NullProvider } from "@cdktf/provider-null/lib/provider";
import { Resource } from "@cdktf/provider-null/lib/resource";
import { App, Fn, HttpBackend, TerraformOutput, TerraformResource, TerraformStack } from "cdktf";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { K3sCluster } from "../../../lib";
import { removeHost } from "../../lab";
import { Api, isReady, versionOf } from "../support/api";
import { serveBackend } from "../support/backend";
import { isInstalled, namesIn, recordStarts, startWatchedHosts } from "../support/hosts";
import { labProps, start, succeeds } from "../support/project";

const LAB = [process.execPath, ...["node_modules/tsx/dist/cli.mjs", "test/lab/cli.ts"].map((path) => resolve(path))];

// It logs in with the four outputs that the kubernetes provider takes.
const CLIENT = `set -e; umask 077; printf %s "$CA" > ca; printf %s "$CERTIFICATE" > crt; printf %s "$KEY" > key
kubectl --server "$ENDPOINT" --certificate-authority ca --client-certificate crt --client-key key create namespace downstream`;

describe("three stacks with remote state, run from a fresh checkout each time", () => {
  const scratch = mkdtempSync(join(tmpdir(), "k3s-repo-"));
  const committed = join(scratch, "k3s_known_hosts");
  let lab, backend, prod, edge;

  function program({ withAgent = true, version = lab.versions[0] }) {
    const app = new App();
    const [machines, clusters, apps] = ["machines", "clusters", "apps"].map((name) => {
      const stack = new TerraformStack(app, name);
      new HttpBackend(stack, backend.settings(name));
      return stack;
    });
    const data = (stack, id, fields) => {
      const resource = new TerraformResource(stack, id, { terraformResourceType: "terraform_data" });
      for (const [key, value] of Object.entries(fields)) resource.addOverride(key, value);
      return resource;
    };
    const [server, agent] = [lab.servers[0], lab.agents[0]].map(({ name, host }) => {
      const machine = data(machines, name, { input: host });
      return { name, host: machine.getStringAttribute("output"), machineId: machine.getStringAttribute("id") };
    });

    new NullProvider(clusters, "null");
    const cluster = new K3sCluster(clusters, "prod", {
      ...labProps(lab),
      version,
      servers: [server],
      agents: withAgent ? [agent] : [],
      dependsOn: [data(machines, "firewall", {})],
      kubeconfigPath: "prod.yaml",
    });
    const boot = { "local-exec": { interpreter: [...LAB, "host", "add"], command: "server-2" } };
    new K3sCluster(clusters, "edge", {
      ...labProps(lab),
      servers: [lab.servers[1]],
      agents: [],
      dependsOn: [data(clusters, "boot", { provisioner: [boot] })],
      kubeconfigPath: "edge.yaml",
    });
    new LocalProvider(clusters, "local");

    const access = {
      ENDPOINT: cluster.endpoint,
      CA: cluster.caCertificate,
      CERTIFICATE: cluster.clientCertificate,
      KEY: cluster.clientKey,
    };
    new Resource(clusters, "downstream", {
      dependsOn: [cluster.ready],
      triggers: { ...access, kubeconfig: cluster.kubeconfig },
      provisioners: [{ type: "local-exec", command: CLIENT, environment: access }],
    });
    new TerraformOutput(apps, "kubeconfig", { value: Fn.sha256(cluster.kubeconfig), sensitive: true });
    app.synth();
  }

  /** Synthesizes in a new folder that has only what a repository would hold, and gives Terraform for one stack. */
  async function checkout(stack, edit = {}) {
    const dir = mkdtempSync(join(scratch, "checkout "));
    const hostKeys = join(dir, "k3s_known_hosts");
    if (existsSync(committed)) cpSync(committed, hostKeys);
    const before = process.cwd();
    process.chdir(dir);
    try {
      program(edit);
    } finally {
      process.chdir(before);
    }
    const terraform = (command, ...args) =>
      succeeds(start(["terraform", command, "-no-color", ...args], join(dir, "cdktf.out/stacks", stack)));
    await terraform("init");
    return {
      dir,
      terraform,
      async apply(plan = "-auto-approve") {
        const output = await terraform("apply", plan);
        if (existsSync(hostKeys)) cpSync(hostKeys, committed);
        return output;
      },
      /** Saves a plan as "plan", and gives the addresses that it would change. */
      async changes() {
        await terraform("plan", "-out=plan");
        const { resource_changes } = JSON.parse(await terraform("show", "-json", "plan"));
        return resource_changes.filter(({ change }) => change.actions[0] !== "no-op").map(({ address }) => address);
      },
    };
  }
  const FILES = ["local_sensitive_file.edge_kubeconfig", "local_sensitive_file.prod_kubeconfig"];

  beforeAll(async () => {
    backend = await serveBackend();
    lab = await startWatchedHosts({ servers: 2, agents: 1 });
    await removeHost("server-2");
  });
  afterAll(() => {
    backend?.close();
    rmSync(scratch, { recursive: true, force: true });
  });

  test("one deploy makes two clusters, on another stack's hosts and on one that boots first, and uses the outputs", async () => {
    await (await checkout("machines")).apply();
    const { dir, apply } = await checkout("clusters");

    const output = await apply();

    prod = new Api(join(dir, "prod.yaml"), [lab.servers[0].host]);
    edge = new Api(join(dir, "edge.yaml"), [lab.servers[1].host]);
    expect(await prod.nodes(isReady)).toEqual({ "server-1": true, "agent-1": true });
    expect(await edge.nodes(isReady)).toEqual({ "server-2": true });
    expect(await prod.uid()).not.toBe(await edge.uid());
    expect(output).toMatch(/terraform_data\.boot: Creation complete[^]*edge_preflight: Creating/);
    expect((await prod.call("GET", "/api/v1/namespaces/downstream")).status.phase).toBe("Active");
    for (const { host } of [...lab.servers, ...lab.agents]) expect(readFileSync(committed, "utf8")).toContain(host);
  });

  test("a third stack reads the kubeconfig, and a plan has nothing to do but write the files", async () => {
    const { apply, terraform } = await checkout("apps");
    await apply();
    const theirs = await terraform("output", "-raw", "kubeconfig");

    const clusters = await checkout("clusters");
    expect(await clusters.changes()).toEqual(FILES);
    await clusters.apply("plan");
    const written = readFileSync(join(clusters.dir, "prod.yaml"));
    expect(theirs).toBe(createHash("sha256").update(written).digest("hex"));
  });

  test("an agent is removed", async () => {
    const starts = recordStarts(["server-1"]);

    await (await checkout("clusters", { withAgent: false })).apply();

    expect(await prod.nodes(isReady)).toEqual({ "server-1": true });
    expect(await isInstalled("agent-1")).toBe(false);
    expect(await starts()).toEqual([]);
  });

  test("an upgrade's plan leaves the other cluster and the resource downstream alone", async () => {
    const starts = recordStarts(["server-1"]);
    const before = await prod.nodes(versionOf);
    const { changes, apply } = await checkout("clusters", { withAgent: false, version: lab.versions[1] });

    expect(await changes()).toEqual([
      ...FILES,
      ...["node_server-1", "preflight", "ready"].map((name) => `null_resource.prod_${name}`),
    ]);
    await apply("plan");

    expect(namesIn(await starts())).toEqual(["server-1"]);
    expect(await prod.nodes(versionOf)).toEqual({ "server-1": lab.versions[1] });
    expect(await edge.nodes(versionOf)).toEqual({ "server-2": before["server-1"] });
  });
});
