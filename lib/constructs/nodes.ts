import type { TerraformResource } from "cdktf";
import { Construct } from "constructs";
import type { K3sAgentPoolProps, K3sNodeProps, LayeredProps } from "./props";
import { type Entry, idFor, listOf, rosterOf, rosters } from "./roster";
import { snapshot } from "./tokens";

function entryOf({ dependsOn, ...props }: LayeredProps & { name: string }): Entry {
  return { name: props.name, description: snapshot(props) as object, dependsOn };
}

/** A node that runs the control plane and etcd, and workloads too unless it is tainted. Its scope is the cluster. */
export class K3sServer extends Construct {
  /** The name of its Kubernetes Node. */
  readonly name: string;
  /** The resource that installs and changes this node. Depend on it to run after the node is healthy. */
  readonly step: TerraformResource;

  constructor(scope: Construct, id: string, props: K3sNodeProps) {
    super(scope, id);
    this.name = props.name;
    this.step = rosterOf(scope, "K3sServer").enrol(this, "servers", entryOf(props));
  }
}

/** A node that runs workloads only. Its scope is the cluster or a pool. */
export class K3sAgent extends Construct {
  /** The name of its Kubernetes Node. */
  readonly name: string;
  /** The resource that installs and changes this node: its own, or its pool's. */
  readonly step: TerraformResource;

  constructor(scope: Construct, id: string, props: K3sNodeProps) {
    super(scope, id);
    this.name = props.name;
    this.step = rosterOf(scope, "K3sAgent").enrol(this, "agents", entryOf(props));
  }
}

/** Agents with shared settings, which one Terraform resource rolls, however many they are. Its scope is the cluster. */
export class K3sAgentPool extends Construct {
  /** The pool's name. */
  readonly name: string;
  /** The resource that installs and changes the pool's nodes. */
  readonly step: TerraformResource;
  private readonly members: K3sAgent[] = [];

  constructor(scope: Construct, id: string, { agents, ...props }: K3sAgentPoolProps) {
    super(scope, id);
    const cluster = rosterOf(scope, "K3sAgentPool");
    const entry = entryOf(props);
    const described: object[] = [];
    this.name = props.name;
    this.step = cluster.enrol(this, "agentPools", {
      ...entry,
      description: { ...entry.description, agents: described },
    });
    rosters.set(this, {
      extend: (dependsOn) => cluster.extend(dependsOn),
      enrol: (member, list, { description, dependsOn }) => {
        if (list !== "agents")
          throw new Error(`The pool "${this.node.path}" holds agents only. Use the cluster as the scope.`);
        this.members.push(member);
        described.push(description);
        cluster.extend(dependsOn);
        return this.step;
      },
    });
    for (const agent of listOf(this, "agents", agents)) this.addAgent(agent);
  }

  /** The pool's agents, in order. */
  get agents(): readonly K3sAgent[] {
    return [...this.members];
  }

  /** Adds an agent at the end of the pool. */
  addAgent(props: K3sNodeProps): K3sAgent {
    return new K3sAgent(this, idFor(this, props.name), props);
  }
}
