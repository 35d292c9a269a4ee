import pLimit from "p-limit";
import { UNFINISHED_ROTATION } from "../checks/token";
import type { ClusterClient } from "../cluster/client";
import type { RolloutSession } from "../cluster/context";
import { IS_ROTATING_TOKEN } from "../k3s/token-files";
import { allFinished, Failure, PermanentError, stopIfAborted, wasInterrupted, wasPostponed } from "../local/errors";
import type { RolloutEvent, RolloutKind } from "../local/events";
import type { Log } from "../local/log";
import { operatorName } from "../local/operator";
import { waitFor } from "../local/wait";
import { type NodeSpec, nodeTimeoutSeconds } from "../spec/cluster";
import { ConnectionError } from "../ssh/errors";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import { fileName } from "./history/files";
import { lineOf } from "./history/summary";
import { HistoryWriter, summaryOf } from "./history/writer";
import { isLockMajority, Lock } from "./lock";
import { Notifier } from "./notifier";
import { describePause, newestPause, parsePause, type Pause, PRINT_PAUSE, writePause } from "./pause";
import { PRINT_RESTORE, unfinishedRestoreIn } from "./restore-journal";

export interface Purpose {
  /** What history calls the rollout. */
  readonly kind: RolloutKind;
  readonly target?: string;
  /** In milliseconds, and the same for all processes of one rollout. */
  readonly time: number;
  /** Whether another process of this run takes the lock over afterwards. */
  readonly continues?: boolean;
}

type End = Extract<RolloutEvent, { type: "end" }>;

function endBy(log: Log, error: unknown): End {
  if (wasInterrupted(error)) return { type: "end", result: "interrupted" };
  return { type: "end", result: wasPostponed(error) ? "postponed" : "failed", error: summaryOf(log, error) };
}

/** Ends a rollout that does not hold the lock. That leaves no history, but its webhook is told. */
export async function failOutsideLock(
  cluster: ClusterClient,
  purpose: Pick<Purpose, "kind" | "target">,
  error: unknown,
): Promise<never> {
  const notifier = new Notifier(cluster, purpose);
  notifier.add(endBy(cluster.log, error));
  await notifier.flush();
  throw error;
}

/** Runs work under the rollout lock, and gives its events to history and to the webhook. */
export async function withRollout<T>(
  cluster: ClusterClient,
  { kind, target, time, continues }: Purpose,
  work: (session: RolloutSession) => Promise<T>,
): Promise<T> {
  const { log, clock, run } = cluster.environment;
  const lock = await Lock.forRollout(cluster).catch((error: unknown) =>
    failOutsideLock(cluster, { kind, target }, error),
  );
  const history = new HistoryWriter(fileName(time, run.id, kind === "removal" ? target : undefined), lock.hosts);
  const notifier = new Notifier(cluster, { kind, target });
  const unsubscribe = log.subscribe((event) => {
    if (event.type !== "message") history.add(lineOf(event, clock.now()));
    notifier.add(event);
  });
  // History is written before the lock is given up, so that a reader never sees a rollout with neither.
  const close = async (end?: End): Promise<void> => {
    if (end) log.emit(end);
    unsubscribe();
    const written = history.flush();
    await allFinished([written, end ? written.then(() => lock.release()) : lock.handOver(), notifier.flush()]);
  };
  try {
    log.emit({ type: "begin", kind, target, by: operatorName() });
    const session = new Session(cluster, lock, history);
    if (kind !== "restore") await session.refuseDuringRestore(kind);
    const result = await work(session);
    await close(continues ? undefined : { type: "end", result: "succeeded" });
    return result;
  } catch (error) {
    await close(endBy(log, error));
    throw error;
  }
}

class Session implements RolloutSession {
  readonly oneServerAtATime = pLimit(1);
  /** The last pause or resume that each server was seen to have. */
  private readonly pauses = new Map<Host, Pause | undefined>();
  private confirming?: Promise<void>;
  private askingForPause?: Promise<Map<Host, string>>;
  private membership?: Lock;

  constructor(
    private readonly cluster: ClusterClient,
    private readonly lock: Lock,
    private readonly history: HistoryWriter,
  ) {}

  /** Any other rollout would join hosts to whichever cluster it finds, or upgrade the restored data. */
  async refuseDuringRestore(kind: RolloutKind): Promise<void> {
    const printRotation = kind === "token rotation" ? [] : sh`if ${IS_ROTATING_TOKEN}; then printf token; fi`;
    for (const [host, output] of await this.askServers(sh`${PRINT_RESTORE}
      ${printRotation}`)) {
      if (output === "token") throw new Failure(`${host.name}: ${UNFINISHED_ROTATION}`);
      if (output !== "") throw new Failure(`${host.name}: ${unfinishedRestoreIn(output.trim())}`);
    }
  }

  async confirm(): Promise<void> {
    await Promise.all([this.confirmLock(), this.history.flush()]);
  }

  async confirmIfInDoubt(): Promise<void> {
    if (this.lock.mayHaveLapsed) await this.confirmLock();
    if (this.membership?.mayHaveLapsed) await this.membership.confirm();
  }

  withMembershipLock<T>(node: string, waitSeconds: number, work: () => Promise<T>): Promise<T> {
    return Lock.forMembership(this.cluster, node, waitSeconds, (lock) => {
      this.membership = lock;
      return work().finally(() => this.membership === lock && (this.membership = undefined));
    });
  }

  async isPaused(): Promise<boolean> {
    return (await this.readPause()) !== undefined;
  }

  /** It keeps the lock while it waits, so that nothing changes the cluster under a rollout that is half done. */
  async boundary({ name: subject, rollout }: Pick<NodeSpec, "name" | "rollout">): Promise<void> {
    const { log, signal } = this.cluster.environment;
    stopIfAborted(signal);
    const pause = await this.readPause(this.confirmIfInDoubt());
    if (!pause) return;

    const by = describePause(pause);
    log.info(subject, `held: rollouts were paused by ${by}; \`cdktf-k3s rollout resume\` lets it go on`, "idle");
    log.emit({ type: "hold", by });
    this.lock.remark = ", whose rollout is paused";
    const seconds = nodeTimeoutSeconds(rollout);
    const wait = { subject, seconds, everyMs: 500, atFirst: "rollouts are paused", signal };
    const stillHeld = await waitFor(this.cluster, wait, async () => {
      const now = await this.readPause().catch((error: Error) => Promise.reject(new PermanentError(error.message)));
      return now && `rollouts were paused by ${describePause(now)}`;
    });
    if (stillHeld !== undefined) {
      throw new Failure(
        `${subject} was held for ${seconds} s, and its work is not done: ${stillHeld}. Run \`cdktf-k3s rollout resume\`, and then this again.`,
      );
    }
    this.lock.remark = "";
    log.emit({ type: "hold" });
    log.info(subject, "resumed");
  }

  async catchUpServers(): Promise<void> {
    const newest = newestPause([...this.pauses.values()]);
    const behind = newest ? [...this.pauses].filter(([, own]) => own?.serial !== newest.serial) : [];
    const copies = behind.map(([host]) => host.run(writePause(newest!), 10));
    await Promise.allSettled([this.history.copyEarlier(), ...copies]);
  }

  /** Nodes that change together share one question. */
  private confirmLock(): Promise<void> {
    return (this.confirming ??= this.lock.confirm().finally(() => (this.confirming = undefined)));
  }

  /** Nodes that begin together share this question too. */
  private async readPause(confirming: Promise<void> = this.confirmLock()): Promise<Pause | undefined> {
    this.askingForPause ??= this.askServers(PRINT_PAUSE).finally(() => (this.askingForPause = undefined));
    const [, answers] = await allFinished([confirming, this.askingForPause]);
    for (const [host, output] of answers) this.pauses.set(host, parsePause(output));
    const newest = newestPause([...this.pauses.values()]);
    return newest?.paused ? newest : undefined;
  }

  /** What the servers that hold the lock print. A majority must answer, since the others may know of a pause. */
  private async askServers(script: Script): Promise<Map<Host, string>> {
    const answers = new Map<Host, string>();
    const fault = await waitFor(this.cluster, { subject: this.cluster.id, seconds: 5 }, async () => {
      await Promise.allSettled(this.lock.hosts.map(async (host) => answers.set(host, await host.run(script, 10))));
      return isLockMajority(this.cluster, [...answers.keys()]) ? undefined : "too few servers answer";
    });
    if (fault !== undefined) throw new ConnectionError(`it is not known whether the rollout may go on, since ${fault}`);
    return answers;
  }
}
