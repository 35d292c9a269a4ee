import type { EtcdClient } from "./etcd-client";
import { log } from "./log";
import { repeat } from "./loops";

const PROMOTE_AFTER_MS = 3000;
const EXPIRE_AFTER_MS = 5 * 60_000;

/** While this server leads etcd, it promotes learners, late, and evicts those that never catch up. */
export function manageLearners(etcd: EtcdClient): void {
  const firstSeen = new Map<string, number>();
  repeat("Failed to promote a learner", 1000, async () => {
    if (!(await etcd.status()).isLeader) return;
    for (const learner of (await etcd.members()).filter((member) => member.isLearner)) {
      const since = firstSeen.get(learner.ID) ?? Date.now();
      firstSeen.set(learner.ID, since);
      if (Date.now() - since > EXPIRE_AFTER_MS) {
        await etcd.remove(learner);
        log.warn(`Removed stalled learner ${learner.peerURLs.join()} from etcd cluster`);
      } else if (learner.name && Date.now() - since >= PROMOTE_AFTER_MS) {
        await etcd.promote(learner);
        log.info(`Promoted learner ${learner.name}`);
      }
    }
  });
}
