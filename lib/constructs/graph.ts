import { accessOf, inheritedBy, type NodeSpec, nodeTimeoutSeconds, resolveNodes } from "../spec/cluster";
import { DEFAULT_API_PORT } from "../spec/config";
import type { Description } from "../spec/description";
import {
  ARGUMENT_VARIABLE,
  INPUT_VARIABLE,
  type Member,
  type ProjectLocation,
  SCRATCH_DIR,
  type Wanted,
  wantedLocal,
} from "../spec/input";
import type { Addresses } from "./addresses";
import { stepOrder } from "./order";
import { projectPath } from "./project";
import type { Block } from "./resources";
import { Templates } from "./tokens";
import { nodeTriggers, poolTriggers, type Triggers } from "./triggers";

export interface GraphInput {
  readonly description: Description;
  readonly addresses: Addresses;
  readonly project: ProjectLocation;
  /** The runner's path in the synthesized stack. */
  readonly runner: string;
  /** The cluster's name in the kubeconfig. */
  readonly contextName: string;
  readonly dependsOn: readonly string[];
}

/** How long before its certificate ends the stored kubeconfig makes each plan warn: 60 days. */
const RENEWAL_WARNING = "1440h";

/**
 * A cluster's Terraform blocks:
 *
 *     machines → membership → preflight → bootstrap → steps… → ready → credentials → kubeconfig
 */
export class Graph {
  /** By resource address. */
  readonly resources = new Map<string, Block>();
  private readonly locals: Record<string, unknown> = {};
  private readonly templates: Templates;
  private readonly nodes: NodeSpec[];
  private readonly id: string;

  constructor(private readonly input: GraphInput) {
    this.id = input.addresses.id;
    this.templates = new Templates(`${this.id}_values`);
    this.nodes = resolveNodes(input.description);
    this.addInput();
    this.addMembership();
    this.addRollout();
    this.addCredentials();
    this.locals[`${this.id}_values`] = this.templates.values;
  }

  /** The blocks that are not resources. */
  get topLevel(): Block {
    const { credentials, fetch } = this.input.addresses;
    const expires = `${credentials}.triggers.expires`;
    const renewal = {
      condition: `\${try(timecmp(timeadd(plantimestamp(), "${RENEWAL_WARNING}"), local.${this.id}_expires) < 0, true)}`,
      error_message:
        `The client certificate of the kubeconfig in state ends at \${local.${this.id}_expires}. Renew it: set ` +
        `rollout.restartAfter to now and deploy, then deploy with TF_CLI_ARGS_apply=-replace=${fetch}`,
    };
    return {
      locals: { ...this.locals, [`${this.id}_expires`]: `\${nonsensitive(sensitive(${expires}))}` },
      check: { [`${this.id}_certificate`]: { assert: [renewal] } },
    };
  }

  private run(command: string, environment: Record<string, string>, when?: "destroy"): Block {
    // With an interpreter, Terraform starts no shell, and passes the command as one argument.
    return {
      provisioner: [{ "local-exec": { when, interpreter: ["node", this.input.runner], command, environment } }],
    };
  }

  private runWithInput(command: string, environment: Record<string, string> = {}): Block {
    // Any sensitive value in a provisioner would hide its whole log. Terraform never prints the environment.
    const input = `\${nonsensitive(sensitive(base64gzip(local.${this.id}_input)))}`;
    return this.run(command, { [INPUT_VARIABLE]: input, ...environment });
  }

  private addInput(): void {
    const { description, project } = this.input;
    const json = this.templates.json({ id: this.id, project, description });
    this.locals[`${this.id}_input`] = `{"plannedAt":"\${plantimestamp()}",${json.slice(1)}`;
  }

  private addMembership(): void {
    const { addresses, description, project, dependsOn } = this.input;
    const servers = this.nodes.filter((node) => node.role === "server").map(accessOf);
    const member = (node: NodeSpec): Member => ({
      format: 1,
      id: this.id,
      node: accessOf(node),
      servers,
      beforeUninstall: node.hooks.beforeUninstall,
      drain: node.rollout.drain,
      nodeTimeoutSeconds: nodeTimeoutSeconds(node.rollout),
    });
    const wanted: Wanted = {
      project,
      removalPolicy: description.removalPolicy ?? "Uninstall",
      nodes: this.nodes.map(({ name, role, machineId, paused }) => ({
        name,
        role,
        hasMachineId: machineId !== undefined,
        paused: paused ?? false,
      })),
    };
    this.locals[wantedLocal(this.id)] = this.templates.json(wanted);
    this.locals[`${this.id}_members`] = Object.fromEntries(
      this.nodes.map((node) => [
        node.name,
        {
          input: this.templates.json(member(node)),
          machine: `${node.role} ${this.templates.text(node.machineId ?? "")}`.trim(),
        },
      ]),
    );

    // Only a key that leaves a for_each runs its destroy action. A block that leaves the configuration does not.
    this.resources.set(addresses.membership, {
      for_each: Object.fromEntries(this.nodes.map(({ name }) => [name, name])),
      input: `\${local.${this.id}_members[each.key].input}`,
      triggers_replace: `\${local.${this.id}_members[each.key].machine}`,
      depends_on: dependsOn,
      ...this.run("leave", { [INPUT_VARIABLE]: "${nonsensitive(sensitive(self.input))}" }, "destroy"),
    });
    // The intent depends on nothing, so only a whole destroy reaches it. The guard falls with the membership.
    this.resources.set(addresses.intent, this.run(`destroy-intent ${this.id}`, {}, "destroy"));
    this.resources.set(addresses.marker, {
      depends_on: [addresses.membership],
      ...this.run(`destroy-guard ${this.id}`, {}, "destroy"),
    });
  }

  private steps(): { address: string; command: string; triggers: Triggers }[] {
    const { addresses, description } = this.input;
    return [
      ...this.nodes
        .filter((node) => node.pool === undefined)
        .map((node) => ({
          address: addresses.step("node", node.name),
          command: `node ${node.name}`,
          triggers: nodeTriggers(this.templates, node),
        })),
      ...description.agentPools.map((pool) => ({
        address: addresses.step("pool", pool.name),
        command: `pool ${pool.name}`,
        triggers: poolTriggers(
          this.templates,
          pool,
          inheritedBy(description, "agent", pool),
          this.nodes.filter((node) => node.pool === pool.name),
        ),
      })),
    ];
  }

  private addRollout(): void {
    const { addresses, description } = this.input;
    const steps = this.steps();
    const order = stepOrder(description, addresses);
    this.locals[`${this.id}_triggers`] = Object.fromEntries(steps.map(({ address, triggers }) => [address, triggers]));

    this.resources.set(addresses.preflight, {
      triggers: { steps: `\${sha256(jsonencode(local.${this.id}_triggers))}` },
      depends_on: [addresses.membership, addresses.marker],
      ...this.runWithInput("preflight"),
    });
    this.resources.set(addresses.bootstrap, { depends_on: [addresses.preflight], ...this.runWithInput("bootstrap") });
    for (const { address, command, triggers } of steps) {
      // A step has no destroy action: Terraform destroys all replaced steps before it creates the first new one.
      this.resources.set(address, {
        triggers,
        depends_on: order.get(address),
        lifecycle: { replace_triggered_by: [addresses.bootstrap] },
        ...this.runWithInput(command),
      });
    }
    const ids = [addresses.preflight, ...steps.map(({ address }) => address).sort()].map((address) => `${address}.id`);
    this.resources.set(addresses.ready, {
      triggers: { steps: `\${sha256(join(",", [${ids.join(", ")}]))}` },
      depends_on: steps.map(({ address }) => address),
      ...this.runWithInput("ready"),
    });
  }

  /** A rollout leaves these resources alone, so that providers which use them can still plan. */
  private addCredentials(): void {
    const { addresses, description, project, contextName } = this.input;
    const read = (field: string): string =>
      `try(jsondecode(file("${SCRATCH_DIR}/credentials-\${${addresses.fetch}.id}")).${field}, "")`;
    this.resources.set(addresses.fetch, {
      depends_on: [addresses.ready],
      lifecycle: { replace_triggered_by: [addresses.bootstrap] },
      ...this.runWithInput("fetch-credentials", { [ARGUMENT_VARIABLE]: "${self.id}" }),
    });
    this.resources.set(addresses.credentials, {
      triggers: Object.fromEntries(
        ["ca", "certificate", "key", "expires"].map((field) => [field, `\${sensitive(${read(field)})}`]),
      ),
      lifecycle: { ignore_changes: ["triggers"], replace_triggered_by: [addresses.fetch] },
      ...this.run(`credentials-stored ${addresses.fetch}`, { [ARGUMENT_VARIABLE]: `\${${addresses.fetch}.id}` }),
    });

    const first = this.nodes[0]!;
    const host = this.templates.expression(first.host);
    const port = this.templates.expression(first.config["https-listen-port"] ?? DEFAULT_API_PORT);
    const name = this.templates.json(contextName);
    const data = (field: string): string => `"\${base64encode(${addresses.credentials}.triggers.${field})}"`;
    this.locals[`${this.id}_endpoint`] =
      `https://\${strcontains(${host}, ":") ? format("[%s]", ${host}) : ${host}}:\${${port}}`;
    this.locals[`${this.id}_kubeconfig`] = [
      "apiVersion: v1",
      "kind: Config",
      `current-context: ${name}`,
      "contexts:",
      `  - name: ${name}`,
      "    context:",
      `      cluster: ${name}`,
      `      user: ${name}`,
      "clusters:",
      `  - name: ${name}`,
      "    cluster:",
      `      server: "\${local.${this.id}_endpoint}"`,
      `      certificate-authority-data: ${data("ca")}`,
      "users:",
      `  - name: ${name}`,
      "    user:",
      `      client-certificate-data: ${data("certificate")}`,
      `      client-key-data: ${data("key")}`,
      "",
    ].join("\n");
    if (description.kubeconfigPath !== undefined) {
      this.resources.set(addresses.kubeconfig, {
        filename: projectPath(this.templates, project, description.kubeconfigPath),
        content: `\${local.${this.id}_kubeconfig}`,
        file_permission: "0600",
        directory_permission: "0700",
      });
    }
  }
}
