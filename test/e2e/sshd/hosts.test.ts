import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { stageBinary, stageScript } from "../../../lib/k3s/stage";
import { Fleet } from "../../../lib/operations/fleet";
import { Lock } from "../../../lib/operations/lock";
import { Host } from "../../../lib/ssh/host";
import { sh, writeFile } from "../../../lib/ssh/quote";
import { mirrorDir, rebuildHost, startHosts } from "../../lab";
import { run } from "../support/hosts";
import { spoilChecksum } from "../support/mirror";

const dir = mkdtempSync(join(tmpdir(), "k3s-sshd-"));
const AMD64 = { name: "amd64", binary: "k3s" };
let lab;

function host(ssh = {}, more = {}) {
  const made = new Host({ ...lab.servers[0], role: "server", ssh: { ...lab.ssh, ...ssh }, ...more }, dir);
  onTestFinished(() => made.close());
  return made;
}

beforeAll(async () => {
  lab = await startHosts({ servers: 1, agents: 0 });
});
afterEach(() => vi.unstubAllEnvs());
afterAll(() => rmSync(dir, { recursive: true }));

describe("logging in", () => {
  test.each(["root", "ops"])("%s runs scripts as root", async (user) => {
    expect(await host({ user }).run(sh`id -u`)).toBe("0\n");
  });

  test("a sudo that asks for a password is named at once", async () => {
    await expect(host({ user: "guest" }).reach(600)).rejects.toThrow(/cannot become root .* password-less sudo/);
  });

  test("a key that is only in the SSH agent works", async () => {
    const socket = join(dir, "agent");
    const agent = spawn("ssh-agent", ["-D", "-a", socket]);
    onTestFinished(() => void agent.kill());
    await once(agent.stdout, "data");
    vi.stubEnv("SSH_AUTH_SOCK", socket);
    vi.stubEnv("HOME", dir);
    execFileSync("ssh-add", ["-q", lab.ssh.privateKeyFile]);

    expect(await host({ privateKeyFile: undefined }).run(sh`id -un`)).toBe("root\n");
  });

  test("a key that the host does not accept, and a closed port, are named within the limit", async () => {
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(dir, "other")]);

    await expect(host({ privateKeyFile: "other" }).reach(1)).rejects.toThrow(`it did not accept ${join(dir, "other")}`);
    await expect(host({ port: 2222 }).reach(1)).rejects.toThrow("port 2222 failed: the port is closed");
  });
});

describe("running scripts", () => {
  test("a profile's greeting stays out of the output, and text arrives unchanged and on no command line", async () => {
    await run("server-1", "sed -i '1i echo Welcome; echo Beware >&2' /home/ops/.bashrc");
    const text = `marker-77 'a' "b" $(reboot) \${c} \\n %s\n\n😀`;
    const script = sh`${writeFile("/root/text", text)}; cat /root/text; cat /proc/[0-9]*/cmdline > /root/commands 2>/dev/null || :`;

    expect(await host({ user: "ops" }).attempt(script)).toEqual({ code: 0, stdout: text, stderr: "" });
    expect(await run("server-1", "tr '\\0' ' ' < /root/commands; journalctl")).not.toContain("marker-77");
  });

  test("a script stops at its first failure, and one that hangs is given up", async () => {
    const shell = host();

    expect(await shell.attempt(sh`echo one; (exit 7); echo two`)).toMatchObject({ code: 7, stdout: "one\n" });
    await expect(shell.run(sh`sleep 5`, 0.3)).rejects.toThrow("did not end within 0.3 s");
    expect(await shell.run(sh`echo still here`)).toBe("still here\n");
  });

  test("a lost connection is an error, and the next script connects again", async () => {
    const shell = host();

    await expect(shell.run(sh`kill -9 $PPID; sleep 1`)).rejects.toThrow("the SSH connection was lost");
    await shell.reach(5);
  });

  test.each(["yes", "no"])("a tunnel works with AllowTcpForwarding %s", async (allowed) => {
    await run(
      "server-1",
      `echo 'AllowTcpForwarding ${allowed}' > /etc/ssh/sshd_config.d/00-test.conf; systemctl restart ssh`,
    );
    const shell = host();

    const tunnel = await shell.tunnel("127.0.0.1", 22);
    const [banner] = await once(tunnel.resume(), "data");

    expect(String(banner)).toMatch(/^SSH-2\.0/);
    await expect(shell.tunnel("127.0.0.1", 9)).rejects.toThrow("127.0.0.1 port 9: connection refused");
  });
});

describe("staging", () => {
  const staged = () => run("server-1", "ls /var/lib/cdktf-k3s/staged");

  test("a binary with the wrong checksum is refused and not kept", async () => {
    onTestFinished(spoilChecksum(lab.versions[0]));

    await expect(stageBinary(host(), lab.installer, lab.versions[0], AMD64)).rejects.toThrow(
      /but the release lists 0{64}/,
    );
    expect(await staged()).toBe("");
  });

  test("an error page, a script that is cut short and a missing one are refused", async () => {
    const script = readFileSync(join(mirrorDir(), "install.sh"), "utf8");
    writeFileSync(join(mirrorDir(), "page"), "<html>Sign in</html>");
    writeFileSync(join(mirrorDir(), "short"), `${script}\nif true; then`);
    const stage = (name) =>
      stageScript(host(), { scriptUrl: lab.installer.scriptUrl.replace("install.sh", name) }, dir);

    await expect(stage("page")).rejects.toThrow(`is not k3s's install script: it begins "<html>Sign in</html>"`);
    await expect(stage("short")).rejects.toThrow("it is damaged or cut short");
    await expect(stage("missing")).rejects.toThrow("could not be downloaded");
  });

  test("a script that was saved on Windows works", async () => {
    const script = readFileSync(join(mirrorDir(), "install.sh"), "utf8");
    writeFileSync(join(dir, "install.sh"), `\ufeff${script.replaceAll("\n", "\r\n")}`);

    const path = await stageScript(host(), { scriptFile: "install.sh" }, dir);

    expect(await run("server-1", `cat ${path}`)).toBe(script);
  });

  test("a host with neither curl nor wget gets the binary by upload", async () => {
    await run("server-1", "rm -f /usr/bin/curl /usr/bin/wget");

    const path = await stageBinary(host({ user: "ops" }), lab.installer, lab.versions[1], AMD64);

    expect(readFileSync(join(mirrorDir(), "releases", lab.versions[1], "sha256sum-amd64.txt"), "utf8")).toContain(
      (await run("server-1", `sha256sum ${path}`)).slice(0, 64),
    );
  });
});

describe("the lock", () => {
  const fleet = () => {
    const made = new Fleet("prod", dir, [{ ...lab.servers[0], role: "server", ssh: lab.ssh }]);
    onTestFinished(() => made.close());
    return made;
  };

  test("lets one holder in at a time", async () => {
    let [inside, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++inside);
      await run("server-1", "sleep 0.2");
      inside--;
    };

    await Promise.all(["a", "b", "c", "d"].map((name) => Lock.forMembership(fleet(), name, 60, work)));

    expect(most).toBe(1);
  });

  test("names its holder, and lapses after the last heartbeat", async () => {
    const hold = (age) =>
      run(
        "server-1",
        `echo "$(( $(cut -d. -f1 /proc/uptime) - ${age} )) the join of x" > /run/cdktf-k3s/membership/other.1`,
      );

    await hold(0);
    await expect(Lock.forMembership(fleet(), "a", 1, async () => "in")).rejects.toThrow(
      "the cluster is locked by the join of x",
    );
    await hold(21);
    expect(await Lock.forMembership(fleet(), "a", 1, async () => "in")).toBe("in");
  });
});

test("a host key is remembered at first sight, and a changed one is refused unless machineId is new", async () => {
  await host({}, { machineId: "one" }).reach();
  expect(readFileSync(join(dir, "k3s_known_hosts"), "utf8")).toContain(
    (await run("server-1", "cat /etc/ssh/ssh_host_ed25519_key.pub")).split(" ")[1],
  );

  await rebuildHost("server-1");

  await expect(host().reach()).rejects.toThrow(/host key of \S+ has changed/);
  await expect(host({}, { machineId: "one" }).reach()).rejects.toThrow(/host key of \S+ has changed/);
  expect(await run("server-1", "journalctl -u ssh")).not.toContain("Accepted");
  await host({}, { machineId: "two" }).reach();
});
