import type { Context } from "../cluster/context";
import { dataDirOf, type NodePlan } from "../facts/plan";
import { exclusively } from "../k3s/exclusive";
import { keepBinaryAhead } from "../k3s/install";
import { STAGING_DIR } from "../k3s/paths";
import { unpackAhead } from "../k3s/unpacked";
import { during } from "../local/wait";
import { sh } from "../ssh/quote";

/**
 * It takes about 350 MiB on all hosts at once. So it needs 2 GiB and a fifth of the disk free, which keeps it from being
 * why a kubelet deletes images or evicts pods, or why the node's step finds too little.
 */
const HAS_ROOM = sh`df -Pk ${STAGING_DIR} | awk 'NR == 2 { exit !($4 > 2097152 && $4 > $2 / 5) }'`;
const SECONDS = 600;

/** Does on the host what would otherwise delay the node's restart. If it fails, the restart does it. */
export async function workAhead({ cluster }: Context, plan: NodePlan, stagedBinary: string): Promise<void> {
  const { binDir, binaryStamp, binaryVersion } = plan.facts;
  const host = cluster.host(plan.node);
  const script = sh`${HAS_ROOM} || exit 0
    ${binaryVersion && binaryStamp ? keepBinaryAhead(binDir, binaryStamp) : []}
    ${unpackAhead(stagedBinary, dataDirOf(plan))}`;
  await during(host, host.name, "k3s to unpack itself", host.attempt(exclusively(script), SECONDS)).catch(
    () => undefined,
  );
}
