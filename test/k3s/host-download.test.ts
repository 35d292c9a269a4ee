import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { STATE_DIR } from "../../lib/k3s/paths";
import { lookForScript, stageScript } from "../../lib/k3s/stage";
import { Downloads } from "../../lib/local/download";
import { checksumOf } from "../../lib/spec/files";
import { instantClock, testEnvironment } from "../support/environment";
import { folderCluster } from "../support/folder-hosts";
import { makeCertificate, Servers } from "../support/servers";

const SCRIPT = "#!/bin/sh\n# é INSTALL_K3S_SKIP_START\n";
const OFFLINE = { small: () => Promise.reject(new Error("offline")) };
let servers;
let host;
let dir;

beforeEach(() => {
  servers = new Servers();
  const [folder] = folderCluster("cp-1").hosts;
  host = { ...folder, log: testEnvironment().log, clock: instantClock(), downloads: OFFLINE };
  dir = join(folder.state, "..");
});
afterEach(() => servers.close());

const online = () => (host.downloads = new Downloads({ clock: host.clock, variables: {} }));
const send = (content) => (response) => response.end(content);
const status = (code, headers) => (response) => response.writeHead(code, headers).end();
const cutShort = (response) => response.socket.end("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n#!/bin");

/** The URL of a server that gives these answers in turn, and the last from then on. */
async function serve(...answers) {
  const port = await servers.web("web", (_, response) => (answers.length > 1 ? answers.shift() : answers[0])(response));
  return `http://127.0.0.1:${port}/install.sh`;
}

async function stage(installer) {
  return readFileSync((await stageScript(host, installer, dir)).replace(STATE_DIR, host.state), "utf8");
}
const look = (installer, seen = []) => lookForScript(host, { installer, projectDir: dir }, seen);

/** Variables with which the host finds only this one of curl and wget. */
function withOnly(program) {
  mkdirSync(join(dir, "bin"));
  for (const name of [program, "sleep", "wc", "rm", "cat"]) {
    symlinkSync(execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim(), join(dir, "bin", name));
  }
  return { PATH: join(dir, "bin") };
}

describe.each(["curl", "wget"])("a host with %s", (program) => {
  test("gets past a busy server and a broken connection", async () => {
    const scriptUrl = await serve(status(429, { "retry-after": "1" }), cutShort, send(SCRIPT));

    expect(await stage({ scriptUrl, env: withOnly(program) })).toBe(SCRIPT);
  });

  test("gives up on a connection that always breaks", async () => {
    await expect(stage({ scriptUrl: await serve(cutShort), env: withOnly(program) })).rejects.toThrow(
      "after 4 attempts",
    );
  });

  test("asks once for a file that it may not have, and says why", async () => {
    const staging = stage({ scriptUrl: await serve(status(403)), env: withOnly(program) });

    await expect(staging).rejects.toThrow(new RegExp(`by the host \\(${program}: .*403`));
    expect(servers.seen).toHaveLength(1);
  });

  test("names a certificate that it does not trust", async () => {
    const port = await servers.web("tls", (_, response) => response.end(SCRIPT), makeCertificate(dir, "own"));

    const staging = stage({ scriptUrl: `https://127.0.0.1:${port}/`, env: withOnly(program) });

    await expect(staging).rejects.toThrow(/by the host \(.*certificate.*\) or by this machine/);
  });

  test("uses a proxy that is given in upper case and with no scheme", async () => {
    const env = { ...withOnly(program), HTTP_PROXY: `127.0.0.1:${await servers.proxy("proxy")}` };

    await stage({ scriptUrl: await serve(send(SCRIPT)), env });

    expect(servers.seen.map((line) => line.split(" ")[0])).toEqual(["proxy", "web"]);
  });
});

test("a host leaves the download to this machine if the server asks it for a long wait", async () => {
  online();

  expect(await stage({ scriptUrl: await serve(status(429, { "retry-after": "3600" }), send(SCRIPT)) })).toBe(SCRIPT);
});

test("a proxy's refusal is not tried again", async () => {
  const env = { HTTPS_PROXY: `127.0.0.1:${await servers.proxy("proxy", { refusal: 407 })}` };

  await expect(stage({ scriptUrl: "https://mirror.test/", env })).rejects.toThrow(/by the host \(curl: .*407\)/);
  expect(servers.seen).toHaveLength(1);
});

describe("scriptSha256", () => {
  const CHANGED = `${SCRIPT}echo more\n`;
  const scriptSha256 = checksumOf(SCRIPT);
  const REFUSAL = `has the checksum ${checksumOf(CHANGED)}, but \`installer.scriptSha256\` is ${scriptSha256}. It was not run.`;
  const SOURCES = {
    "the host": async (content) => ({ scriptUrl: await serve(send(content)) }),
    "this machine": async (content) => (online(), { scriptUrl: await serve(send(content)), airGap: true }),
    "a file": async (content) => (writeFileSync(join(dir, "install.sh"), content), { scriptFile: "install.sh" }),
  };

  test.each(Object.keys(SOURCES))("refuses another script from %s, in a plan and in a deploy", async (from) => {
    const installer = { ...(await SOURCES[from](CHANGED)), scriptSha256 };

    await expect(look(installer)).rejects.toThrow(REFUSAL);
    await expect(stage(installer)).rejects.toThrow(REFUSAL);

    expect(readdirSync(host.state, { recursive: true }).filter((name) => name.includes("install"))).toEqual([]);
  });

  test.each(Object.keys(SOURCES))(
    "takes a script from %s that was saved on Windows, by either checksum",
    async (from) => {
      const saved = `\ufeff${SCRIPT.replaceAll("\n", "\r\n")}`;
      const source = await SOURCES[from](saved);

      for (const pin of [scriptSha256, checksumOf(saved)]) {
        await look({ ...source, scriptSha256: pin });
        expect(await stage({ ...source, scriptSha256: pin })).toBe(SCRIPT);
      }
    },
  );

  test("does not take a script that was staged before the pin was set", async () => {
    const scriptUrl = await serve(send(CHANGED));
    const staged = await stageScript(host, { scriptUrl }, dir);

    await expect(look({ scriptUrl, scriptSha256 }, [staged])).rejects.toThrow(REFUSAL);
    await expect(stageScript(host, { scriptUrl, scriptSha256 }, dir, [staged])).rejects.toThrow(REFUSAL);
  });

  test("a plan passes, as the deploy does, if only this machine gets another script", async () => {
    online();

    await look({ scriptUrl: await serve(send(CHANGED), send(SCRIPT)), scriptSha256 });

    expect(servers.seen).toHaveLength(2);
  });
});
