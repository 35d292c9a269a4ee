import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { outsideLab } from "../../lab";
import { eventually } from "./workloads";

export interface Postgres {
  /** With a password, for the database "k3s". */
  readonly url: string;
  query(sql: string): string[];
  stop(): Promise<void>;
}

const NOBODY = 65534;

/** The lab has no way out, so the package is fetched on the machine's own network. */
function binaries(): string {
  const cache = JSON.stringify(join(__dirname, "../../lab/cache"));
  const script = `require(${cache}).condaEnv("postgresql", ["postgresql"]).then(console.log)`;
  const [program, ...args] = outsideLab([process.execPath, "--require", "tsx/cjs", "-e", script]);
  return join(execFileSync(program!, args, { encoding: "utf8" }).trim(), "bin");
}

/** Starts PostgreSQL at the operator's address on the lab's network. */
export async function startPostgres(address: string): Promise<Postgres> {
  const [bin, dir, password] = [
    binaries(),
    mkdtempSync(join(tmpdir(), "k3s-postgres-")),
    randomBytes(12).toString("hex"),
  ];
  chownSync(dir, NOBODY, NOBODY);
  const asNobody = { uid: NOBODY, gid: NOBODY, cwd: dir };
  execFileSync(join(bin, "initdb"), ["-D", dir, "-U", "k3s", "--auth=trust", "--no-sync", "--locale=C"], asNobody);
  appendFileSync(join(dir, "pg_hba.conf"), "host all k3s samenet scram-sha-256\n");
  const server = spawn(join(bin, "postgres"), ["-D", dir, "-h", address, "-k", dir], { ...asNobody, stdio: "ignore" });
  const psql = (database: string, sql: string): string[] =>
    execFileSync(join(bin, "psql"), ["-h", dir, "-U", "k3s", "-Atc", sql, database], {
      encoding: "utf8",
      stdio: "pipe",
    })
      .trim()
      .split("\n");
  await eventually("PostgreSQL is up", async () => psql("postgres", `alter user k3s password '${password}'`), 30);
  psql("postgres", "create database k3s");
  return {
    url: `postgres://k3s:${password}@${address}:5432/k3s?sslmode=disable`,
    query: (sql) => psql("k3s", sql),
    stop: async () => {
      server.kill("SIGQUIT");
      await once(server, "exit");
      rmSync(dir, { recursive: true });
    },
  };
}
