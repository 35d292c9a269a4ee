import { once } from "node:events";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ConnectionError } from "../../../lib/ssh/errors";
import { sh } from "../../../lib/ssh/quote";
import { run } from "../support/hosts";
import { configureSshd, useHosts, whoIs } from "./support";

const it = useHosts(2);
const second = (ssh) => it.host(ssh, it.lab.servers[1]);
const viaFirst = () => second({ bastion: { host: it.lab.servers[0].host } });

test("a script stops at its first failure, and one that hangs is given up", async () => {
  const host = it.host();

  expect(await host.attempt(sh`echo one; (exit 7); echo two`)).toMatchObject({ code: 7, stdout: "one\n" });
  await expect(host.run(sh`sleep 5`, 0.3)).rejects.toThrow("did not end within 0.3 s");
  expect(await host.run(sh`echo still here`)).toBe("still here\n");
});

test.each(["yes", "no"])("a tunnel works with AllowTcpForwarding %s", async (allowed) => {
  await configureSshd("server-1", `AllowTcpForwarding ${allowed}`);
  const host = it.host();

  const [banner] = await once((await host.tunnel("127.0.0.1", 22)).resume(), "data");

  expect(String(banner)).toMatch(/^SSH-2\.0/);
  await expect(host.tunnel("127.0.0.1", 9)).rejects.toThrow("127.0.0.1 port 9: connection refused");
});

test("work waits its turn where sshd allows few sessions", async () => {
  await configureSshd("server-1", "MaxSessions 2");
  const host = it.host();
  const numbers = ["1", "2", "3", "4", "5"];

  expect(await Promise.all(numbers.map((n) => host.run(sh`sleep 0.1; printf ${n}`)))).toEqual(numbers);
  await host.upload("/root/file", Buffer.from("in"));
  expect(await host.run(sh`cat /root/file`)).toBe("in");
});

test("logins that sshd turns away, as too many at once, are tried again", async () => {
  await configureSshd("server-1", "MaxStartups 2");

  await Promise.all([1, 2, 3, 4].map(() => whoIs(it.host())));

  expect(await run("server-1", "journalctl --sync; journalctl -u ssh")).toContain("MaxStartups");
});

describe("a lost connection", () => {
  /** Starts a script, an upload and a download that do not end, and gives what each fails with. */
  async function keepBusy(host) {
    const marks = await host.run(sh`d=$(mktemp -d); mkfifo "$d/pipe"; printf %s "$d"`);
    const endless = new PassThrough();
    endless.write("begun");
    const work = [
      host.run(sh`touch ${marks}/script; sleep 600`, 600),
      host.upload(`${marks}/upload`, endless),
      buffer(await host.download(`${marks}/pipe`)),
    ].map((promise) => promise.catch((error) => error));
    // An idle shell, for a later script.
    await whoIs(host);
    await run("server-2", `until [ -e ${marks}/script ] && [ -e ${marks}/upload ]; do sleep 0.05; done`);
    return work;
  }
  const expectAllLost = async (work) => {
    for (const error of await Promise.all(work)) expect(error).toBeInstanceOf(ConnectionError);
  };
  const hangUp = (name) => run(name, `kill -9 $(cat /proc/$(systemctl show -P MainPID ssh)/task/*/children)`);

  test.each([
    ["the host", () => second(), "server-2"],
    ["the host behind a bastion", viaFirst, "server-2"],
    ["the bastion", viaFirst, "server-1"],
  ])("to %s fails all work with ConnectionError, and the next script connects again", async (_, make, name) => {
    const host = make();
    const work = await keepBusy(host);

    await hangUp(name);

    await expectAllLost(work);
    expect(await whoIs(host)).toBe("root@server-2");
  });

  test("is noticed within a minute when the host falls silent", async () => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    const hosts = [second(), viaFirst()];
    const work = (await Promise.all(hosts.map(keepBusy))).flat();
    // It shares the bastion's connection, which must outlive the minute.
    const bystander = it.host({ bastion: { host: it.lab.servers[0].host } });
    await whoIs(bystander);
    const mend = () => run("server-2", "iptables -F INPUT");
    onTestFinished(mend);

    await run("server-2", "iptables -A INPUT -p tcp --dport 22 -j DROP");
    await expect(hosts[0].run(sh`:`, 0.1)).rejects.toThrow(ConnectionError);
    for (let second = 0; second < 55; second += 5) {
      vi.advanceTimersByTime(5000);
      await whoIs(bystander);
    }

    await expectAllLost(work);
    await mend();
    for (const host of hosts) expect(await whoIs(host)).toBe("root@server-2");
  }, 60_000);
});
