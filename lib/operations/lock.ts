import { setTimeout as sleep } from "node:timers/promises";
import { RUN_DIR } from "../k3s/paths";
import { Failure } from "../local/failure";
import { runId, runOwner } from "../local/run";
import { waitFor } from "../local/wait";
import type { Host } from "../ssh/host";
import { type Script, sh } from "../ssh/quote";
import type { Fleet } from "./fleet";

// A lock is a folder on each server, since it is needed most when the API is down. Each holder keeps a file there
// fresh. A contender writes its file and then looks for others, so two can both back off but never both win.

const LAPSE_SECONDS = 20;
const HEARTBEAT_MS = 4_000;
const WAIT_SECONDS = 45;
const COMMAND_SECONDS = 10;

export class Lock {
  private hosts: Host[];
  private heartbeat?: NodeJS.Timeout;
  private readonly dir: string;
  private readonly file: string;

  /** Files that begin with the same `group` share the lock. */
  private constructor(
    private readonly fleet: Fleet,
    name: string,
    private readonly group: string,
    private readonly holder: string,
  ) {
    this.hosts = fleet.servers.filter((server) => !server.paused).map((server) => fleet.host(server));
    this.dir = `${RUN_DIR}/${name}`;
    this.file = `${group}.${process.pid}`;
  }

  /** Keeps other deploys out. All runners of one Terraform process share it. */
  static async forRollout(fleet: Fleet): Promise<Lock> {
    const lock = new Lock(fleet, "rollout", runId(), runOwner());
    await lock.acquire(fleet.id, WAIT_SECONDS);
    return lock;
  }

  /** Runs a join or a leave while no other runs. */
  static async forMembership<T>(fleet: Fleet, node: string, seconds: number, work: () => Promise<T>): Promise<T> {
    const lock = new Lock(
      fleet,
      "membership",
      `${runId()}-${node.replaceAll(".", "_")}`,
      `the join or removal of ${node}`,
    );
    await lock.acquire(node, seconds);
    return work().finally(() => lock.release());
  }

  /** Call it before a disruption: a runner that was suspended may have lost the lock. */
  async confirm(): Promise<void> {
    const rival = await waitFor({ subject: this.fleet.id, seconds: 5 }, () => this.claimAll());
    if (rival !== undefined) {
      throw new Failure(`this deploy was held up and lost its lock: ${rival}. Deploy again when that has ended.`);
    }
  }

  /** Leaves the lock to this Terraform process's next runner. If none comes, it lapses. */
  async handOver(): Promise<void> {
    await this.end(sh`mv -f ${this.file} ${`${this.group}.next`}`);
  }

  async release(): Promise<void> {
    await this.end(sh`rm -f ${this.file} ${`${this.group}.next`}`);
  }

  private async end(script: Script): Promise<void> {
    clearInterval(this.heartbeat);
    await Promise.allSettled(this.hosts.map((host) => host.attempt(sh`cd ${this.dir}; ${script}`, COMMAND_SECONDS)));
  }

  private async acquire(subject: string, seconds: number): Promise<void> {
    const rival = await waitFor({ subject, seconds, atFirst: "asking the servers for the lock" }, async () => {
      const found = await this.claimAll();
      if (found === undefined) return undefined;
      await this.end(sh`rm -f ${this.file}`);
      await sleep(Math.random() * 800);
      return found;
    });
    if (rival !== undefined) {
      throw new Failure(
        `${subject}: ${rival}. Deploy again when that has ended. A lock lapses ${LAPSE_SECONDS} s after its holder stops.`,
      );
    }
    this.heartbeat = setInterval(() => void this.claimAll(), HEARTBEAT_MS).unref();
  }

  /** Says who else holds the lock. A server that does not answer is dropped, as long as another does. */
  private async claimAll(): Promise<string | undefined> {
    const hosts = this.hosts;
    const answers = await Promise.allSettled(hosts.map((host) => host.run(this.claim(), COMMAND_SECONDS)));
    const answered = hosts.filter((_, i) => answers[i]!.status === "fulfilled");
    if (this.heartbeat === undefined && answered.length > 0) this.hosts = answered;
    const rival = answers.map((answer) => (answer.status === "fulfilled" ? answer.value.trim() : "")).find(Boolean);
    return rival && `the cluster is locked by ${rival}`;
  }

  private claim(): Script {
    return sh`mkdir -p ${this.dir}; cd ${this.dir}
      rival() {
        IFS=. read -r now _ < /proc/uptime
        for file in *; do
          case $file in ${this.group}.*) continue ;; esac
          { read -r at who < "$file"; } 2>/dev/null || continue
          if [ $((now - at)) -lt ${LAPSE_SECONDS} ]; then printf %s "$who"; return; fi
          [ $((now - at)) -lt 3600 ] || rm -f "$file"
        done
        return 1
      }
      if rival; then exit; fi
      printf '%s %s\n' "$now" ${this.holder} > .${this.file}.$$
      mv -f .${this.file}.$$ ${this.file}
      if rival; then rm -f ${this.file}; fi`;
  }
}
