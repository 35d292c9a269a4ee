import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { aptInstall, cached } from "../cache";
import { run } from "../run";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** Returns etcd 3.5, unpacked from Debian 13's package. The machine's own apt state is not touched. */
export async function etcdBinary(): Promise<string> {
  const dir = await cached("etcd-trixie", async (dir) => {
    await aptInstall(["debian-archive-keyring"]);
    const apt = join(dir, "apt");
    mkdirSync(join(apt, "lists/partial"), { recursive: true });
    writeFileSync(join(apt, "status"), "");
    writeFileSync(join(apt, "sources.list"), `deb [signed-by=${KEYRING}] ${await debianMirror()} trixie main\n`);
    const options = [
      `Dir::Etc::SourceList=${apt}/sources.list`,
      "Dir::Etc::SourceParts=-",
      `Dir::State::Lists=${apt}/lists`,
      `Dir::State::status=${apt}/status`,
      `Dir::Cache=${apt}`,
    ];
    const aptGet = ["env", "--chdir", apt, "apt-get", "-q", ...options.flatMap((option) => ["-o", option])];
    await run([...aptGet, "update", "--error-on=any"]);
    await run([...aptGet, "download", "etcd-server"]);
    for (const file of readdirSync(apt).filter((name) => name.endsWith(".deb"))) {
      await run(["dpkg-deb", "--extract", join(apt, file), dir]);
    }
    rmSync(apt, { recursive: true });
  });
  return join(dir, "usr/bin/etcd");
}

async function debianMirror(): Promise<string> {
  const find = async (): Promise<string | undefined> => {
    const uris = await run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
    return uris.split("\n").find(Boolean);
  };
  // apt knows a source's label only once it has fetched the source's index.
  const mirror = (await find()) ?? (await run(["apt-get", "-q", "update"]).then(find));
  if (!mirror) throw new Error("The stand-in takes etcd from Debian 13, but this machine's apt has no Debian mirror.");
  return mirror;
}
