import { Resource } from "@cdktf/provider-null/lib/resource";
import { TerraformStack, TerraformVariable, Testing } from "cdktf";
import { Construct } from "constructs";

// stack.json is what `stored` gave with version 0.1.0. Neither may change: it stands for users' state.

/** A stack that uses every prop of version 0.1.0 that reaches state. */
function synthesize({ K3sCluster }) {
  const stack = new TerraformStack(Testing.app({ outdir: "cdktf.out" }), "main");
  const variable = (name) => new TerraformVariable(stack, name, { sensitive: true });
  const vm = new Resource(stack, "vm");
  new K3sCluster(stack, "prod", {
    version: "v1.33.4+k3s1",
    sequential: true,
    ssh: { user: "ops", port: 2222, privateKeyFile: "~/.ssh/prod", connectTimeoutSeconds: 30 },
    config: { debug: true, "kubelet-arg": ["max-pods=200"] },
    serverConfig: { "tls-san": variable("names").listValue, "etcd-s3-secret-key": variable("s3").stringValue },
    agentConfig: { "pause-image": "é ${x}" },
    env: { NOTE: "a %{b}", API_TOKEN: variable("api").stringValue },
    hooks: { ready: "true", beforeUninstall: "sync" },
    manifests: { app: "kind: Namespace\n" },
    installer: { artifactUrl: "https://mirror.example.com", env: { INSTALL_K3S_SKIP_SELINUX_RPM: "true" } },
    rollout: { restartAfter: "2027-01-31T02:00:00Z", nodeTimeoutSeconds: 90, drain: { timeoutSeconds: 60 } },
    registrationAddress: "join.example.com",
    apiAddress: "api.example.com:443",
    kubeconfigPath: "kubeconfig.yaml",
    servers: [
      { name: "cp-1.eu", host: "192.0.2.11", privateAddress: "10.0.0.1", annotations: { note: "a\nb" } },
      { name: "cp-2", host: vm.id, machineId: vm.id, config: { "https-listen-port": 6443 } },
    ],
    agents: [
      { name: "db-1", host: "192.0.2.21", labels: { tier: "db" }, taints: ["dedicated=db:NoSchedule"] },
      { name: "db-2", host: "192.0.2.22", paused: true },
    ],
    agentPools: [
      {
        name: "web",
        version: "v1.32.3+k3s1",
        labels: { tier: "web" },
        rollout: { pauseAfter: "web-1" },
        agents: [1, 2].map((i) => ({ name: `web-${i}`, host: `192.0.2.3${i}`, env: { N: String(i) } })),
      },
      {
        name: "batch",
        upgradeStrategy: "Replace",
        machines: { template: { image: "é" }, create: (scope) => ({ host: new Resource(scope, "vm").id }) },
        agents: [{ name: "batch-1" }],
      },
    ],
  });
  new K3sCluster(new Construct(stack, "Shop 1"), "edge", {
    version: "v1.33.4+k3s1",
    datastore: "sqlite",
    servers: [{ name: "till", host: "2001:db8::1" }],
  });
  return JSON.parse(Testing.synth(stack));
}

const ARGUMENTS = ["triggers", "for_each", "input", "triggers_replace", "filename", "content", "file_permission"];

/** By address, the arguments that a plan compares with state, and the locals that they come from. */
export function stored(library) {
  const { resource, locals } = synthesize(library);
  const resources = Object.entries(resource).flatMap(([type, named]) =>
    Object.entries(named).map(([name, block]) => [
      `${type}.${name}`,
      {
        ...Object.fromEntries(ARGUMENTS.map((key) => [key, block[key]])),
        replaced_by: block.lifecycle?.replace_triggered_by,
        create_before_destroy: block.lifecycle?.create_before_destroy,
      },
    ]),
  );
  const used = Object.entries(locals).filter(([name]) => /_(members|slots|triggers|kubeconfig|endpoint)$/.test(name));
  // A token's place in its list is not stored.
  const text = JSON.stringify(
    Object.fromEntries([...resources, ...used.map(([name, value]) => [`local.${name}`, value])]),
  );
  return JSON.parse(text.replace(/local\.([\w-]+_values)\[(\d+)\]/g, (_, list, i) => locals[list][i].slice(2, -1)));
}
