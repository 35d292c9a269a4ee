import type { Observed } from "../cluster/client";
import type { Context } from "../cluster/context";
import { hasJoined } from "../facts/observe";
import { type Claim, RECORD_FILE } from "../facts/record";
import { type Authority, isSameAuthority } from "../k3s/authority";
import { Failure } from "../local/errors";
import { howToAllow } from "../local/overrides";

// A cluster has one owner: the Terraform state whose id its servers record. The state in turn knows its cluster by the
// certificate authority of the credentials that it holds.

export function isInCluster({ facts }: Observed, authority: Authority): boolean {
  return hasJoined(facts) && isSameAuthority(facts.authority ?? [], authority);
}

const earlierOf = (claim: Claim | undefined): readonly string[] => claim?.owner?.earlier ?? [];

/** The newest claim on the servers. One that was paused or offline when the owner changed still has an older one. */
export function presentClaim(servers: readonly Observed[], state: string): Claim | undefined {
  const isOurs = ({ facts: { record } }: Observed): boolean => record?.cluster === state;
  // A host that a restore has emptied keeps a record with neither a proof nor a change.
  const isRestoring = ({ facts: { record } }: Observed): boolean => Boolean(record && !record.proved && !record.change);
  const authority = servers.find(isOurs)?.facts.authority;
  const [newest] = servers
    .filter(
      (server) =>
        isOurs(server) || isRestoring(server) || (authority ? isInCluster(server, authority) : hasJoined(server.facts)),
    )
    .flatMap(({ facts: { record } }) => (record?.cluster || record?.owner ? record : []))
    .sort(
      (a, b) => earlierOf(b).length - earlierOf(a).length || Number(b.cluster === state) - Number(a.cluster === state),
    );
  return newest && { cluster: newest.cluster, owner: newest.owner };
}

/** Whether another state has taken the place of this one. */
export function isDisplaced(claim: Claim | undefined, state: string): boolean {
  return claim?.cluster !== state && earlierOf(claim).includes(state);
}

export function describeOwner(claim: Claim | undefined): string {
  const { owner } = claim ?? {};
  return owner
    ? `another Terraform state, of the cluster "${owner.construct}" in the stack "${owner.stack}"`
    : "another Terraform state, whose stack its hosts do not name";
}

export function isProtected(hosts: readonly Observed[]): boolean {
  return hosts.some(({ facts }) => facts.record?.owner?.deletionProtection);
}

export interface Owned {
  readonly claim: Claim;
  /** Says that the owner changes. */
  readonly notice?: string;
}

export type Ownership = Owned | { readonly refusal: string };

function claimOf({ owner: state, stack = "", id, description }: Context, present: Claim | undefined): Claim {
  const displaced = present?.cluster && present.cluster !== state ? [present.cluster] : [];
  const deletionProtection = description.deletionProtection ?? false;
  return {
    cluster: state,
    owner: { stack, construct: id, deletionProtection, earlier: [...earlierOf(present), ...displaced] },
  };
}

function isSameStack({ stack, id }: Context, claim: Claim | undefined): boolean {
  return claim?.owner?.stack === stack && claim?.owner?.construct === id;
}

/** `doubt` says why the cluster is not plainly this state's, and what else the operator can do. */
function takeOver(context: Context, present: Claim | undefined, doubt: string): Ownership {
  if (present?.owner?.deletionProtection && !isSameStack(context, present)) {
    return {
      refusal: `${doubt} It has \`deletionProtection\`, so it cannot be taken over until its owner turns that off.`,
    };
  }
  if (!context.allowed.has("takeover")) {
    return { refusal: `${doubt} To manage it from this state, ${howToAllow("takeover")}.` };
  }
  return { claim: claimOf(context, present), notice: `taking the cluster over from ${describeOwner(present)}` };
}

/** Whether a deploy may manage the cluster on these servers. */
export async function judgeOwnership(context: Context, servers: readonly Observed[]): Promise<Ownership> {
  const { id, owner: state } = context;
  const present = presentClaim(servers, state);
  const claim = claimOf(context, present);
  const joined = servers.filter(({ facts }) => hasJoined(facts));
  if (present?.cluster === state || joined.length === 0) return { claim };

  const authority = await context.deployed.authority(id);
  if (authority && !joined.some((server) => isInCluster(server, authority))) {
    const whose = present ? ` It belongs to ${describeOwner(present)}.` : "";
    return {
      refusal: `the servers hold another cluster than the one that this state manages.${whose} Check their \`host\`. To adopt that cluster, deploy from an empty state.`,
    };
  }
  if (!present) {
    const damaged = joined.find(({ facts }) => facts.isRecordDamaged);
    if (!damaged || authority) return { claim };
    const doubt = `${RECORD_FILE} on ${damaged.node.name} is damaged, so it is not known who manages the cluster.`;
    return takeOver(context, present, doubt);
  }
  // A restore that could read no state has claimed the cluster for none.
  const wasOurs = present.cluster !== "" && (authority !== undefined || isDisplaced(present, state));
  const owner = describeOwner(present);
  if (wasOurs) return takeOver(context, present, `the cluster is now managed by ${owner}. Deploy from that state.`);
  if (!isSameStack(context, present)) {
    return takeOver(context, present, `the cluster on these hosts is managed by ${owner}. Check \`host\`.`);
  }
  return { claim, notice: "adopting the cluster from an earlier state of this stack, which can no longer change it" };
}

/** The claim of a step that runs without preflight, as when a failed deploy is tried again. */
export async function requireOwnership(context: Context): Promise<Claim> {
  const ownership = await judgeOwnership(context, await context.cluster.recallServersWithRecords());
  if ("refusal" in ownership) throw new Failure(`${context.id}: ${ownership.refusal}`);
  return ownership.claim;
}

/**
 * The same for a command, which must also work with no state. It is refused only where the hosts name another stack, or
 * say that this state was displaced. It turns no protection off.
 */
export function judgeCommand(context: Context, hosts: readonly Observed[]): Ownership {
  const servers = hosts.filter(({ node }) => node.role === "server");
  const { owner: state, stack } = context;
  const present = presentClaim(servers, state);
  const isOtherStack = present?.owner !== undefined && stack !== undefined && !isSameStack(context, present);
  if (present?.cluster !== state && (isOtherStack || isDisplaced(present, state))) {
    const ownership = takeOver(context, present, `the cluster on these hosts is managed by ${describeOwner(present)}.`);
    if ("refusal" in ownership) return ownership;
  }
  if (present && [present.cluster, ""].includes(state)) return { claim: present };
  const { cluster, owner } = claimOf(context, present);
  const deletionProtection = owner!.deletionProtection || isProtected(servers);
  return { claim: { cluster, owner: stack === undefined ? undefined : { ...owner!, deletionProtection } } };
}
