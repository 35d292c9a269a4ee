import { Refusal } from "../shell/disk";
import { FILE_TOOLS, operands } from "../shell/file-tools";
import type { Program, Shell, Streams, Surroundings, Work } from "../shell/shell";
import { NotModelled } from "../shell/syntax";
import { TEXT_TOOLS } from "../shell/text-tools";
import { download, isCutScript } from "./downloads";
import { secretsEncrypt } from "./encryption";
import { BINARY, DATA, versionOf } from "./layout";
import type { Machine } from "./machine";
import type { Service } from "./service";
import type { Call } from "./witness";
import { hasEnded } from "./workloads";

/** A script on its host. */
interface Job {
  readonly machine: Machine;
  readonly call: Call;
}

type HostProgram = (job: Job, ...rest: Parameters<Program>) => ReturnType<Program>;

const after = (args: readonly string[], option: string): string => args[args.indexOf(option) + 1]!;

function serviceIn({ services }: Machine, args: readonly string[]): Service {
  return services.find(({ name }) => args.includes(name))!;
}

function noteStop({ machine, call }: Job, k3s: Machine["k3s"], kind: "restart" | "stop"): void {
  if (!k3s) return;
  const hasPods = k3s.objects()?.pods.some((pod) => pod.node === k3s.name && !hasEnded(pod));
  machine.world.witness.disruption(call.runner.deploy.name, k3s.name, kind, k3s.seat?.etcd, hasPods);
}

function* systemctl({ machine, call }: Job, args: string[], { out }: Streams): Work<number | void> {
  const [verb] = operands(args);
  if (verb === "daemon-reload") return yield 300;
  const service = serviceIn(machine, args);
  if (verb === "is-active") return Number(service.state !== "active");
  if (verb === "show") {
    const UnitFileState = machine.disk.file(service.wantsLink) ? "enabled" : "disabled";
    const values = { MainPID: service.pid, ActiveState: service.state, NRestarts: service.restarts, UnitFileState };
    for (const [name, value] of Object.entries(values)) if (args.includes(name)) out(`${name}=${value}\n`);
    return;
  }
  // A service that has lost its unit can still be stopped.
  if (!service.isInstalled && verb !== "stop") throw new Refusal(`Unit ${service.name}.service not found.`);
  if (verb === "enable") return machine.disk.put(service.wantsLink, "");
  if (verb === "disable") return machine.disk.remove(service.wantsLink);
  if (verb !== "restart" && verb !== "stop") throw new NotModelled(`systemctl ${verb}`);

  const { k3s, state } = service;
  const { witness } = machine.world;
  if (state !== "deactivating") noteStop({ machine, call }, k3s, verb);
  witness.change(call, `systemctl ${verb}`);
  service[verb]();
  while (!args.includes("--no-block") && service.state === "deactivating") yield 100;
}

function reboot({ machine, call }: Job): void {
  const { witness, clock, random } = machine.world;
  noteStop({ machine, call }, machine.k3s, "restart");
  witness.change(call, "reboot");
  machine.orderedReboots++;
  clock.after(random.between(5, 300), () => {
    machine.switchOff("cleanly");
    clock.after(random.between(10_000, 50_000), () => machine.isOn || machine.boot());
  });
}

function* k3s({ machine, call }: Job, args: string[], { out, err }: Streams): Work<number | void> {
  const binary = machine.disk.file(BINARY);
  if (!binary?.isExecutable) throw new Refusal(`${BINARY}: not found, or not executable`);
  // A shell runs an empty file as an empty script.
  if (binary.text === "" || args.includes("--help")) return;
  if (args[0] === "--version") return out(`k3s version ${versionOf(binary.text)} (0)\n`);
  if (args[0] === "secrets-encrypt") return yield* secretsEncrypt(machine, call, args.slice(1), err);
  if (args[0] !== "etcd-snapshot") throw new NotModelled(`k3s ${args.join(" ")}`);
  yield 2400;
  // A failed save exits with 0.
  if (!machine.k3s?.servesApi || machine.disk.isFull) return err("the snapshot failed\n");
  machine.disk.put(`${DATA}/server/db/snapshots/${after(args, "--name")}-${machine.k3s.name}`, "a snapshot");
}

function* curl({ machine }: Job, args: string[], { input }: Streams, shell: Shell): Work {
  const text = download(/"(.*)"/.exec(input.text)![1]!);
  if (text === undefined) throw new Refusal("curl: (22) The requested URL returned error: 404");
  const write = machine.disk.open(shell.path(after(args, "-o")));
  yield machine.world.random.between(100, versionOf(text) ? 5000 : 300);
  write(text);
}

const absent: HostProgram = () => 127;

const PROGRAMS: Readonly<Record<string, HostProgram>> = {
  systemctl,
  reboot,
  curl,
  [BINARY]: k3s,
  crictl: ({ machine }) => machine.containers.clear(),
  restorecon: absent,
  "iptables-save": absent,
  "ip6tables-save": absent,
  uname: ({ machine }, [option], { out }) => out(`${option === "-m" ? "x86_64" : machine.hostname}\n`),
  date: ({ machine }, [format], { out }) =>
    out(`${format!.slice(1).replace("%s.%N", (machine.world.clock.now / 1000).toFixed(6))}\n`),
  df: ({ machine }, args, { out }) =>
    out(`Filesystem\n${`/dev/vda 0 0 ${machine.disk.isFull ? 0 : 9_000_000} 0% /\n`.repeat(operands(args).length)}`),
  // The model's releases have nothing to unpack.
  *nice() {
    yield 1500;
  },
  ip: ({ machine }, args, { out }) => (args.includes("addr") ? out(`2: eth0 inet ${machine.address}/24\n`) : 1),
  journalctl: ({ machine }, args, { out }) => out(`${serviceIn(machine, args).journal.join("\n")}\n`),
  timeout: (_, args, io, shell) => shell.call(args.slice(args.indexOf("sh")), io),
  *sleep(_, [seconds]) {
    yield Number(seconds) * 1000;
  },
  sh(_, args, io, shell) {
    const [path, ...rest] = operands(args);
    const text = shell.read(path!);
    if (isCutScript(text)) throw new Refusal("Syntax error: end of file unexpected");
    return args[0] === "-n" ? 0 : shell.script(text, rest, io, args[0] === "-e");
  },
};

const TOOLS = { ...FILE_TOOLS, ...TEXT_TOOLS };

/** Locks and history are written with every heartbeat, so they make no step. */
const isBookkeeping = (path: string): boolean => path.startsWith("/run/") || path.includes("/cdktf-k3s/history");

export function surroundings(job: Job, pid: number): Surroundings {
  const { machine, call } = job;
  return {
    pid,
    disk: machine.disk,
    read: (path) => machine.read(path, pid),
    program: (name) => TOOLS[name] ?? PROGRAMS[name]?.bind(undefined, job),
    pause() {
      if (machine.changes.length === 0) return 0;
      const path = machine.changes.splice(0).find((changed) => !isBookkeeping(changed));
      if (path) machine.world.witness.change(call, path);
      return 2;
    },
  };
}
