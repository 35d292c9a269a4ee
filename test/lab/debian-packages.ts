import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { aptInstall } from "./cache";
import { withUplink } from "./network";
import { run } from "./run";

const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** Unpacks these packages of a Debian release into `dir`, without what they depend on. The machine's own apt state is not touched. */
export async function unpackPackages(dir: string, suite: string, packages: string[]): Promise<void> {
  await aptInstall(["debian-archive-keyring"]);
  const apt = join(dir, "apt");
  mkdirSync(join(apt, "lists/partial"), { recursive: true });
  writeFileSync(join(apt, "status"), "");
  writeFileSync(join(apt, "sources.list"), `deb [signed-by=${KEYRING}] ${await debianMirror()} ${suite} main\n`);
  const options = [
    `Dir::Etc::SourceList=${apt}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${apt}/lists`,
    `Dir::State::status=${apt}/status`,
    `Dir::Cache=${apt}`,
  ];
  const aptGet = withUplink(["env", "--chdir", apt, "apt-get", "-q", ...options.flatMap((option) => ["-o", option])]);
  await run([...aptGet, "update", "--error-on=any"]);
  await run([...aptGet, "download", ...packages]);
  for (const file of readdirSync(apt).filter((name) => name.endsWith(".deb"))) {
    await run(["dpkg-deb", "--extract", join(apt, file), dir]);
  }
  rmSync(apt, { recursive: true });
}

async function debianMirror(): Promise<string> {
  const find = async (): Promise<string | undefined> => {
    const uris = await run(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
    return uris.split("\n").find(Boolean);
  };
  // apt knows a source's label only once it has fetched the source's index.
  const mirror = (await find()) ?? (await run(withUplink(["apt-get", "-q", "update"])).then(find));
  if (!mirror) throw new Error("The lab takes packages from Debian, but this machine's apt has no Debian mirror.");
  return mirror;
}
