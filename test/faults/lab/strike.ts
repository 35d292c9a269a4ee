import { setTimeout as sleep } from "node:timers/promises";
import { dropIncoming } from "../../e2e/support/firewall";
import { runnersIn } from "../../e2e/support/processes";
import type { Running } from "../../e2e/support/project";
import { fillDisk, heal, onHost, partition, powerOff, powerOn } from "../../lab";
import type { Schedule } from "./schedule";

export interface Scene extends Schedule {
  readonly deploy: Running;
  readonly startRival: () => Running;
  readonly findLeader: () => Promise<string>;
}

/** A removal has no worker. */
function killRunners({ deploy }: Scene, workers: boolean): Promise<void> {
  const all = runnersIn(deploy.pid);
  const chosen = all.filter(({ isWorker }) => isWorker === workers);
  for (const { pid } of chosen.length > 0 ? chosen : all) process.kill(pid, "SIGKILL");
  return all.length > 0 ? Promise.resolve() : Promise.reject(new Error("no runner was there to kill"));
}

/** Each returns when the fault has passed, with the host that has to recover from it. */
const STRIKES = {
  "the deploy is killed": async ({ deploy }) => void process.kill(deploy.pid, "SIGKILL"),
  "the runner is killed": (scene) => killRunners(scene, false),
  "the worker is killed": (scene) => killRunners(scene, true),
  async "SSH drops"({ step: { host }, seconds }) {
    await onHost(host, "pkill -KILL -f '^sshd(-session)?: root'");
    if (seconds === 0) return;
    const letIn = await dropIncoming(host, "tcp dport 22");
    await sleep(seconds * 1000).then(letIn);
  },
  async "the host reboots"({ victim, seconds }) {
    await powerOff(victim);
    await sleep(seconds * 1000);
    await powerOn(victim);
    return victim;
  },
  async "the disk fills"({ victim, deploy }) {
    const free = await fillDisk(victim);
    await Promise.race([deploy.done, sleep(40_000, undefined, { ref: false })]).then(free);
    return victim;
  },
  async "the etcd leader is cut off"({ findLeader, seconds }) {
    const leader = await findLeader();
    await partition(leader);
    await sleep(seconds * 1000);
    await heal(leader);
    return leader;
  },
  "a second deploy starts": async ({ startRival }) => void (await startRival().done),
} satisfies Record<string, (scene: Scene) => Promise<string | void>>;

export type Fault = keyof typeof STRIKES;
export const FAULTS = Object.keys(STRIKES) as Fault[];

export const strike = (scene: Scene): Promise<string | void> => STRIKES[scene.fault](scene);
