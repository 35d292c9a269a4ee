import type { Result } from "../../../lib/ssh/shell";
import { Shell, type Work } from "../shell/shell";
import { answer } from "./api-server";
import { answerOnSecrets } from "./encryption";
import { type EtcdRequest, type EtcdResponse, serveEtcd } from "./etcd-server";
import { type ApiRequest, type ApiResponse, NOT_FOUND } from "./http";
import type { Machine } from "./machine";
import { surroundings } from "./programs";
import type { Runner } from "./runner";
import { answerAboutToken } from "./tokens";
import type { Call } from "./witness";

/** `lost` is a fault of SSH, and `fault` one of what lies behind it. */
export type Outcome<T> = { readonly value: T } | { readonly lost: string } | { readonly fault: string };

const HANDSHAKE_MS = 10_000;
/** How long keep-alives take to notice a host that has gone without a word. */
const KEEPALIVE_MS = 30_000;
const TUNNEL_MS = 4_000;
const KUBELET_PORT = 10250;
const LOST = "the SSH connection was lost";

/** Ends a script that prints after its connection has gone, as SIGPIPE does. */
class BrokenPipe {}

/** One runner's SSH connection to one host. It is made when first needed, and again after a loss. */
export class Connection {
  private isOpen = false;
  private readonly pending = new Set<(isSilent: boolean) => void>();

  constructor(
    private readonly runner: Runner,
    private readonly machine: Machine,
  ) {}

  script(text: string, seconds: number): Promise<Outcome<Result>> {
    const { machine } = this;
    const late = { fault: `a command on the host did not end within ${seconds} s` };
    return this.exchange<Result>(text, seconds * 1000, late, { lost: LOST }, function* (call, isHeard) {
      const pid = machine.newProcess();
      const result = { code: 0, stdout: "", stderr: "" };
      const print = (stream: "stdout" | "stderr") => (more: string) => {
        if (!isHeard()) throw new BrokenPipe();
        result[stream] += more;
      };
      const io = { input: { text: "" }, out: print("stdout"), err: print("stderr") };
      const work = new Shell(surroundings({ machine, call }, pid)).script(text, [], io, true);
      try {
        for (;;) {
          // What k3s and other scripts changed meanwhile is not this script's doing.
          machine.changes.length = 0;
          const { done, value } = work.next();
          if (done) return { value: { ...result, code: value } };
          yield value;
        }
      } catch (error) {
        if (error instanceof BrokenPipe) return { lost: LOST };
        throw error;
      } finally {
        machine.processes.delete(pid);
      }
    });
  }

  tunnel(address: string, port: number): Promise<Outcome<undefined>> {
    // eslint-disable-next-line require-yield
    return this.through(address, port, "", TUNNEL_MS, function* () {
      return { value: undefined };
    });
  }

  etcd(address: string, request: EtcdRequest): Promise<Outcome<EtcdResponse>> {
    const limitMs = request.method === "defragment" ? 300_000 : "id" in request ? 15_000 : 3_000;
    return this.through(address, 2379, request.method, limitMs, (target, call) => serveEtcd(target, request, call));
  }

  api(address: string, port: number, request: ApiRequest): Promise<Outcome<ApiResponse>> {
    const what = `${request.method} ${request.path}`;
    const { watch } = request;
    return this.through<ApiResponse>(
      address,
      port,
      what,
      10_000 + (watch?.seconds ?? 0) * 1000,
      function* (target, call) {
        const { k3s, world } = target;
        for (let waited = 0; watch; waited += 250) {
          if (!k3s!.isReady || waited > watch.seconds * 1000) return { value: NOT_FOUND };
          const now = k3s!.servesApi ? answer(k3s!.objects()!, request, world.clock.now, () => undefined) : NOT_FOUND;
          if (now.status === 200 && watch.until(now.body)) return { value: now };
          yield 250;
        }
        if (port === KUBELET_PORT) return { value: k3s!.pods!.answer(request) };
        const aboutToken = yield* answerAboutToken(k3s!, request, (change) => world.witness.change(call, change));
        if (aboutToken) return { value: aboutToken };
        if (!k3s!.isReady) return { value: { status: 503, body: "apiserver not ready" } };
        for (let waited = 0; !k3s!.servesApi; waited += 500) {
          if (!k3s!.isReady) return { fault: "socket hang up" };
          if (request.path === "/readyz" && waited >= 2000) return { value: { status: 500, body: "etcd fails" } };
          if (waited >= 7000) return { value: { status: 500, body: "etcdserver: request timed out" } };
          yield 500;
        }
        const value =
          answerOnSecrets(k3s!, request) ??
          answer(k3s!.objects()!, request, world.clock.now, (node, pod) =>
            world.ledger.disrupt(call.runner.deploy.name, node, pod),
          );
        if (request.method !== "GET" && value.status === 200) world.witness.change(call, what);
        return { value };
      },
    );
  }

  readonly drop = (isSilent: boolean): void => {
    this.isOpen = false;
    this.machine.connections.delete(this.drop);
    for (const lose of [...this.pending]) lose(isSilent);
  };

  /** A request to a port, which this host connects to. */
  private through<T>(
    address: string,
    port: number,
    what: string,
    limitMs: number,
    serve: (target: Machine, call: Call) => Work<Outcome<T>>,
  ): Promise<Outcome<T>> {
    const { machine } = this;
    const target = address === "127.0.0.1" ? machine : machine.world.machine(address);
    const late = { fault: `no answer in ${limitMs / 1000} s` };
    const closed = what === "" ? { lost: LOST } : { fault: "the connection was closed" };
    return this.exchange(`${address}:${port} ${what}`, limitMs, late, closed, function* (call) {
      if (machine.tunnelFault === "refused") return { fault: `${address} port ${port}: connection refused` };
      if (machine.tunnelFault || !target.isOn || !machine.world.reaches(machine.address, target.address)) {
        yield TUNNEL_MS;
        return { fault: `${address} port ${port}: no answer` };
      }
      const listens = port === KUBELET_PORT ? target.k3s?.pods : target.k3s?.seat;
      return listens ? yield* serve(target, call) : { fault: `${address} port ${port}: connection refused` };
    });
  }

  private exchange<T>(
    text: string,
    limitMs: number,
    late: Outcome<T>,
    closed: Outcome<T>,
    serve: (call: Call, isHeard: () => boolean) => Work<Outcome<T>>,
  ): Promise<Outcome<T>> {
    const { machine, runner, pending } = this;
    const { clock, random, witness } = machine.world;
    return new Promise((resolve) => {
      if (!machine.isOn || machine.isSshBlocked) {
        const ms = random.pick([500, 3000, HANDSHAKE_MS]);
        return void clock.after(ms, () => resolve({ lost: "the host does not answer" }), runner);
      }
      const call = witness.call(runner, machine.address, text);
      const settle = (ms: number, outcome: Outcome<T>): void =>
        void clock.after(ms, () => pending.delete(lose) && (cancelLimit(), resolve(outcome)), runner);
      const lose = (isSilent: boolean): void => {
        pending.delete(lose);
        cancelLimit();
        clock.after(isSilent ? Math.min(limitMs + TUNNEL_MS, KEEPALIVE_MS) : 1, () => resolve(closed), runner);
      };
      const cancelLimit = clock.after(limitMs, () => settle(0, late));
      pending.add(lose);
      clock.after(random.between(2, 20) + (this.isOpen ? 0 : 150), () => {
        if (!pending.has(lose)) return;
        this.isOpen = true;
        machine.run(
          serve(call, () => pending.has(lose)),
          (outcome) => {
            call.endedAt = clock.now;
            settle(random.between(2, 20), outcome);
          },
        );
      });
      machine.connections.add(this.drop);
    });
  }
}
