import { join } from "node:path";
import {
  Annotations,
  dependable,
  type ITerraformDependable,
  ref,
  TerraformAsset,
  type TerraformResource,
  TerraformStack,
  Token,
  Tokenization,
  DefaultTokenResolver,
  StringConcat,
} from "cdktf";
import { Construct } from "constructs";
import type { Description } from "../spec/description";
import { problemsIn } from "../spec/problems";
import { inRoleOrder } from "../spec/roles";
import { addAccess } from "./access";
import { Addresses, clusterId } from "./addresses";
import { Blocks } from "./blocks";
import { dependenciesInStack } from "./dependencies";
import { addMembership } from "./membership";
import { K3sAgent, K3sAgentPool, K3sServer } from "./nodes";
import { locateProject } from "./project";
import type { K3sAgentPoolProps, K3sClusterProps, K3sNodeProps, K3sSlotProps } from "./props";
import { ensureProvider, LateBlocks, LateResource, OptionalResource } from "./resources";
import { addRollout } from "./rollout";
import { type Entry, idFor, type ListName, listOf, rosters } from "./roster";
import { sharedHostProblems } from "./shared-hosts";
import { snapshotGroup } from "./slots";
import { isToken } from "./tokens";
import { warningsFor } from "./warnings";

/** This file is two folders deep in the source, and one in the package. */
const RUNNER = join(__dirname, __dirname.endsWith("constructs") ? "../../dist" : ".", "runner.cjs");

/** A k3s cluster on hosts that are reached over SSH. */
export class K3sCluster extends Construct {
  /** The resource that completes once every node is healthy. Depend on it to use the cluster. */
  readonly ready: TerraformResource;
  /** The admin kubeconfig, as YAML. It is sensitive, and is stored in state. */
  readonly kubeconfig: string;
  /** The URL of the Kubernetes API. */
  readonly endpoint: string;
  /** The certificate of the API's authority, as PEM. Terraform treats it as sensitive. */
  readonly caCertificate: string;
  /** The admin's client certificate, as PEM. Terraform treats it as sensitive. */
  readonly clientCertificate: string;
  /** The admin's private key, as PEM. It is sensitive, and is stored in state. */
  readonly clientKey: string;

  private readonly addresses: Addresses;
  private readonly owner: string;
  private readonly runner: TerraformAsset;
  private readonly description: Record<ListName, object[]>;
  private readonly members: Record<ListName, Construct[]> = { servers: [], agents: [], agentPools: [] };
  private readonly dependencies = {
    inPlace: new Set<ITerraformDependable>(),
    replaced: new Set<ITerraformDependable>(),
  };
  /** The graph, or the problems that prevent it. Adding a node clears it. */
  private outcome?: Blocks | string[];

  constructor(scope: Construct, id: string, { servers, agents, agentPools, dependsOn, ...props }: K3sClusterProps) {
    super(scope, id);
    const addresses = (this.addresses = new Addresses(clusterId(this)));
    this.description = { ...snapshotGroup(props, this), servers: [], agents: [], agentPools: [] };
    this.runner = new TerraformAsset(this, "Runner", { path: RUNNER, assetHash: "current" });
    this.extend({ dependsOn });

    ensureProvider(this, "null");
    this.owner = this.resource(this, "Identity", addresses.identity).getStringAttribute("id");
    this.resource(this, "Membership", addresses.membership);
    this.resource(this, "Slots", addresses.slots);
    this.resource(this, "DestroyIntent", addresses.intent);
    this.resource(this, "DestroyGuard", addresses.marker);
    this.resource(this, "Preflight", addresses.preflight);
    this.resource(this, "Bootstrap", addresses.bootstrap);
    if (props.upgradePath?.length) this.resource(this, "UpgradePath", addresses.upgradePath);
    this.ready = this.resource(this, "Ready", addresses.ready);
    // Only the nodes that are added later can tell whether this one is needed.
    this.resource(this, "CatchUp", addresses.catchUp, { isOptional: true });
    this.resource(this, "FetchCredentials", addresses.fetch);
    this.resource(this, "Credentials", addresses.credentials);
    if (props.kubeconfigPath !== undefined) {
      ensureProvider(this, "local");
      this.resource(this, "Kubeconfig", addresses.kubeconfig);
    }
    new LateBlocks(this, "Locals", () => {
      const outcome = this.build();
      if (!(outcome instanceof Blocks)) return outcome;
      return { locals: outcome.locals, check: outcome.checks, resource: { null_resource: outcome.logins } };
    });
    this.node.addValidation({ validate: () => this.problems() });

    const output = (expression: string): string => Token.asString(ref(expression, TerraformStack.of(this)));
    this.kubeconfig = output(`local.${addresses.id}_kubeconfig`);
    this.endpoint = output(`local.${addresses.id}_endpoint`);
    this.caCertificate = output(`${addresses.credentials}.triggers.ca`);
    this.clientCertificate = output(`${addresses.credentials}.triggers.certificate`);
    this.clientKey = output(`${addresses.credentials}.triggers.key`);

    rosters.set(this, {
      source: props,
      sourceFor: "servers",
      extend: (entry) => this.extend(entry),
      register: (member, list, entry) => {
        this.members[list].push(member);
        this.description[list].push(entry.description);
        this.extend(entry);
        return this.resource(member, "Step", addresses.step(list === "agentPools" ? "pool" : "node", entry));
      },
    });
    for (const server of listOf(this, "servers", servers)) this.addServer(server);
    for (const agent of listOf(this, "agents", agents)) this.addAgent(agent);
    for (const pool of listOf(this, "agentPools", agentPools)) this.addAgentPool(pool);
  }

  /** The servers, in the order in which they change. */
  get servers(): readonly K3sServer[] {
    const { servers } = this.description as Description;
    return inRoleOrder([...servers.keys()], (i) => servers[i]!.config).map((i) => this.members.servers[i] as K3sServer);
  }

  /** All agents, in the order in which they change: those outside pools, then each pool's. */
  get agents(): readonly K3sAgent[] {
    const pooled = (this.members.agentPools as K3sAgentPool[]).flatMap((pool) => pool.agents);
    return [...(this.members.agents as K3sAgent[]), ...pooled];
  }

  /** Adds a server after the others. */
  addServer(props: K3sNodeProps | K3sSlotProps): K3sServer {
    return new K3sServer(this, idFor(this, props.name), props);
  }

  /** Adds an agent after the others that are in no pool. */
  addAgent(props: K3sNodeProps): K3sAgent {
    return new K3sAgent(this, idFor(this, props.name), props);
  }

  /** Adds a pool after the others. */
  addAgentPool(props: K3sAgentPoolProps): K3sAgentPool {
    return new K3sAgentPool(this, idFor(this, props.name), props);
  }

  private extend({ slot, dependsOn = [] }: Pick<Entry, "slot" | "dependsOn">): void {
    this.outcome = undefined;
    const dependencies = this.dependencies[slot === undefined ? "inPlace" : "replaced"];
    for (const dependency of dependenciesInStack(this, dependsOn)) dependencies.add(dependency);
  }

  private resource(
    scope: Construct,
    id: string,
    address: string,
    { isOptional } = { isOptional: false },
  ): TerraformResource {
    return new (isOptional ? OptionalResource : LateResource)(scope, id, address, () => {
      const outcome = this.build();
      return outcome instanceof Blocks ? outcome.resources.get(address) : undefined;
    });
  }

  private build(): Blocks | string[] {
    if (this.outcome) return this.outcome;
    const problems = problemsIn(this.description, isToken);
    if (problems.length > 0) return (this.outcome = problems);
    const description = this.description as Description;
    const blocks = new Blocks({
      description: { ...description, servers: inRoleOrder(description.servers, (server) => server.config) },
      addresses: this.addresses,
      owner: this.owner,
      stack: TerraformStack.of(this).node.id,
      project: locateProject(this),
      runner: this.runner.path,
      contextName: this.node.id,
      dependsOn: {
        inPlace: [...this.dependencies.inPlace].map(dependable),
        replaced: [...this.dependencies.replaced].map(dependable),
      },
    });
    // machines → membership → preflight → bootstrap → steps… → ready → credentials → kubeconfig
    addMembership(blocks);
    addRollout(blocks);
    addAccess(blocks);
    return (this.outcome = blocks);
  }

  private problems(): string[] {
    const outcome = this.build();
    if (!(outcome instanceof Blocks)) return outcome;
    const resolve = (token: string): string =>
      String(Tokenization.resolve(token, { scope: this, resolver: new DefaultTokenResolver(new StringConcat()) }));
    for (const warning of warningsFor(this.description as Description, resolve)) {
      if (!this.node.metadata.some(({ data }) => data === warning)) Annotations.of(this).addWarning(warning);
    }
    return sharedHostProblems(this, outcome.nodes);
  }
}
