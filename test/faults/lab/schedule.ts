import type { K3sClusterProps } from "../../../lib";
import { labProps } from "../../e2e/support/project";
import type { LabInfo } from "../../lab";
import { Random } from "../random";
import { type Step, stepsOn } from "./steps";
import { type Fault, FAULTS } from "./strike";

// Four stories follow each other on one cluster: each begins where the one before it ended.

export const HOSTS = { servers: 4, agents: 2 };

const [first, second, fourth] = [stepsOn("server-1"), stepsOn("server-2"), stepsOn("server-4")];
const [agent, newAgent] = [stepsOn("agent-1"), stepsOn("agent-2")];

const STORIES: readonly { name: string; steps: readonly Step[] }[] = [
  {
    name: "upgrade",
    steps: [
      second.staging,
      first.snapshot,
      second.cordoned,
      second.recorded,
      second.installed,
      second.stopping,
      second.up,
      agent.starting,
    ],
  },
  {
    name: "change config",
    steps: [
      first.cordoned,
      first.recorded,
      first.installed,
      first.starting,
      first.proved,
      agent.recorded,
      agent.installed,
      agent.up,
    ],
  },
  {
    name: "join",
    steps: [
      fourth.staging,
      fourth.joining,
      fourth.recorded,
      fourth.starting,
      fourth.learner,
      fourth.up,
      newAgent.installed,
      newAgent.up,
    ],
  },
  {
    name: "leave",
    steps: [
      fourth.leaving,
      fourth.cordoned,
      fourth.forbidden,
      fourth.removed,
      fourth.stopping,
      fourth.deleted,
      newAgent.cordoned,
      newAgent.deleted,
    ],
  },
];

/** This many seeds in a row have each fault and each step once in each story. Eight laps have each fault at each step. */
export const LAP = STORIES.length * FAULTS.length;

export interface Schedule {
  readonly seed: number;
  readonly story: string;
  readonly step: Step;
  readonly fault: Fault;
  /** The host that a fault of a host strikes. */
  readonly victim: string;
  /** How long SSH stays away, a host stays off, or a leader stays cut off. */
  readonly seconds: number;
}

export function scheduleOf(seed: number): Schedule {
  const random = new Random(seed);
  const [index, round] = [seed % STORIES.length, Math.floor(seed / STORIES.length)];
  const { name, steps } = STORIES[index]!;
  const step = steps[(3 * round + 2 * index + Math.floor(seed / LAP)) % steps.length]!;
  const fault = FAULTS[(round + 2 * index) % FAULTS.length]!;
  const seconds = random.pick(fault === "SSH drops" ? [0, 8] : [8, 20]);
  return { seed, story: name, step, fault, seconds, victim: random.next() < 1 / 3 ? "server-3" : step.host };
}

/** The props once a schedule has run. The one before it has the props that it starts from. */
export function propsAfter(seed: number, lab: LabInfo): K3sClusterProps {
  const times = (story: number): number => Math.floor((seed + STORIES.length - story) / STORIES.length);
  const withConfig = <T>(node: T, i: number): T =>
    i === 0 ? { ...node, config: { "kubelet-arg": [`max-pods=${100 + (times(1) % 2)}`] } } : node;
  const end = times(2) > times(3) ? undefined : -1;
  return {
    ...labProps(lab),
    version: lab.versions[times(0) % 2]!,
    servers: lab.servers.slice(0, end).map(withConfig),
    agents: lab.agents.slice(0, end).map(withConfig),
    serverConfig: { ...lab.serverConfig, "etcd-expose-metrics": true },
    // A new variable has the install script run again.
    installer: { ...lab.installer, env: { ROUND: String(times(1)) } },
    rollout: { drain: {} },
  };
}
