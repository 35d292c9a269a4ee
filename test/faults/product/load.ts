import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { compileFunction } from "node:vm";
import { build, type Plugin } from "esbuild";
import type { Cancel } from "../model/clock";
import type { Runner } from "../model/runner";
import type { World } from "../model/world";
import type * as entry from "./entry";

const HERE = dirname(fileURLToPath(import.meta.url));
const LIB = resolve(HERE, "../../../lib");

/** Modules of lib/, and the files here that take their place. */
type Replacements = Readonly<Record<string, string>>;

/** All that would leave this process. */
const EDGES: Replacements = {
  "ssh/host": "host.ts",
  "k3s/etcd": "etcd.ts",
  "k3s/kubernetes": "kubernetes.ts",
  "local/download": "download.ts",
  "local/run": "run.ts",
  "local/state": "state.ts",
  "operations/leave-reason": "leave-reason.ts",
};

export interface Product extends Readonly<typeof entry> {
  /** The world that it runs in from now on. */
  world?: World;
}

function replacing(replacements: Replacements): Plugin {
  return {
    name: "replacing",
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
        const file = replacements[relative(LIB, resolve(resolveDir, path)).replaceAll("\\", "/")];
        return file && resolveDir !== HERE ? { path: join(HERE, file) } : undefined;
      });
    },
  };
}

/** The globals that the product sees: virtual time, seeded chance, and the running runner's process. */
function globalsFor(product: Pick<Product, "world">): Record<string, unknown> {
  const currentRunner = (): Runner => product.world!.clock.current!;
  const now = (): number => Math.floor(product.world!.clock.now);
  const timer = (repeats: boolean) => (act: () => void, ms: number) => {
    const [{ clock }, runner] = [product.world!, currentRunner()];
    const fire = (): void => {
      if (repeats) handle.cancel = clock.after(ms, fire, runner);
      act();
    };
    const handle = { cancel: clock.after(ms, fire, runner), unref: (): unknown => handle };
    return handle;
  };
  const clear = (handle?: { cancel: Cancel }): void => handle?.cancel();
  const require = createRequire(import.meta.url);
  const modules: Record<string, unknown> = {
    "node:timers/promises": { setTimeout: (ms: number) => new Promise<void>((done) => timer(false)(done, ms)) },
    // With the same marks in each script, a script is parsed once.
    "node:crypto": { ...require("node:crypto"), randomBytes: (size: number) => Buffer.alloc(size, "mark") },
    // Only Ctrl-C needs the real one, which slows every promise down.
    "node:async_hooks": {
      AsyncLocalStorage: class {
        run = (_: unknown, work: () => unknown): unknown => work();
        getStore = (): undefined => undefined;
      },
    },
  };
  return {
    currentRunner,
    require: (name: string): unknown => modules[name] ?? require(name),
    setTimeout: timer(false),
    setInterval: timer(true),
    clearTimeout: clear,
    clearInterval: clear,
    Date: class extends Date {
      static override now = now;
      constructor(value: number | string = now()) {
        super(value);
      }
    },
    Math: Object.create(Math, { random: { value: () => product.world!.random.next() } }),
    process: Object.create(process, { pid: { get: () => currentRunner().pid }, env: { value: { USER: "ada" } } }),
  };
}

/** Bundles the real operations with their edges replaced. Nothing outside the bundle is patched. */
export async function loadProduct(more: Replacements = {}): Promise<Product> {
  const { outputFiles } = await build({
    entryPoints: [join(HERE, "entry.ts")],
    bundle: true,
    write: false,
    platform: "node",
    target: "node20",
    external: ["protobufjs", "ssh2", "sshpk", "undici", "yaml", "zod"],
    plugins: [replacing({ ...EDGES, ...more })],
  });
  const module = { exports: {} as typeof entry };
  const product: Product = { run: (line, input) => module.exports.run(line, input) };
  const globals = { ...globalsFor(product), module };
  compileFunction(outputFiles[0]!.text, Object.keys(globals), { filename: "product.js" })(...Object.values(globals));
  return product;
}
