import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, describe, expect, test } from "vitest";
import { startHosts } from "../lab";
import { Api, isReady } from "./support/api";
import { npm, pack, REPO } from "./support/package";
import { labProps, start, succeeds } from "./support/project";

const scratch = mkdtempSync(join(tmpdir(), "k3s-package-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** The working tree as a repository of its own, with nothing built. */
function commitSources() {
  const dir = join(scratch, "sources");
  const files = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: REPO,
    encoding: "utf8",
  });
  for (const file of files.split("\0").filter((name) => name && existsSync(join(REPO, name)))) {
    cpSync(join(REPO, file), join(dir, file));
  }
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd: dir });
  git("init", "-q");
  git("add", "-A");
  git("commit", "-qm", "Sources");
  return dir;
}

const SOURCES = {
  "npm pack": () => pack(scratch),
  "a git URL": async () => `git+${pathToFileURL(commitSources())}`,
};

describe("in an empty project", () => {
  test.each(Object.keys(SOURCES))("the library, installed from %s, synthesizes and deploys", async (source) => {
    const dir = join(scratch, source);
    mkdirSync(dir);
    writeFileSync(join(dir, "package.json"), "{}");
    await npm(dir, "install", await SOURCES[source]());
    const lab = await startHosts({ servers: 1, agents: 0 });
    writeFileSync(
      join(dir, "cdktf.json"),
      JSON.stringify({ language: "typescript", app: "node main.mjs", projectId: "test", sendCrashReports: "false" }),
    );
    writeFileSync(
      join(dir, "main.mjs"),
      `import { App, TerraformStack } from "cdktf";
       import { K3sCluster } from "cdktf-k3s";
       const app = new App();
       new K3sCluster(new TerraformStack(app, "main"), "prod", ${JSON.stringify(labProps(lab))});
       app.synth();`,
    );

    await succeeds(start(["cdktf", "deploy", "--auto-approve"], dir));

    expect(await new Api(join(dir, "kubeconfig.yaml"), [lab.servers[0].host]).nodes(isReady)).toEqual({
      "server-1": true,
    });
    expect(existsSync(join(dir, "node_modules/cdktf-k3s/dist/index.d.ts"))).toBe(true);
  });
});
