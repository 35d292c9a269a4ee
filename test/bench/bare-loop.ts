import type { Api } from "../e2e/support/api";
import { namesOf, run } from "../e2e/support/hosts";
import type { LabHost, LabInfo } from "../lab";
import { pollForProof } from "./proof";

// The steps of an upgrade by a shell loop. They enter the hosts directly, so they do not even pay for SSH.

/** A real upgrade goes to a release that no host has unpacked yet, and the benchmark goes back and forth between two. */
export async function deleteOtherReleases(lab: LabInfo): Promise<void> {
  const line = `cd /var/lib/rancher/k3s/data
    for name in $(ls | grep -E '^[0-9a-f]{64}$'); do [ "$name" -ef current ] || rm -r "$name"; done`;
  await Promise.all(namesOf(lab).map((name) => run(name, line)));
}

export async function stage(lab: LabInfo, version: string): Promise<void> {
  const url = `${lab.installer.artifactUrl}/${encodeURIComponent(version)}/k3s`;
  const line = `cd /usr/local/bin; curl -fsS -o k3s.next ${url}; sha256sum k3s.next; chmod 755 k3s.next; sync k3s.next`;
  await Promise.all(namesOf(lab).map((name) => run(name, line)));
}

export async function restart(api: Api, node: LabHost, version: string): Promise<void> {
  const unit = api.servers.includes(node.host) ? "k3s" : "k3s-agent";
  // A server that exits on its way up fails the restart, and systemd starts it again.
  const line = `cd /usr/local/bin; mv k3s.next k3s; date +%s%3N
    systemctl restart ${unit} || timeout 300 sh -c 'until systemctl is-active -q ${unit}; do sleep 0.1; done'`;
  await pollForProof(api, node, version, Number(await run(node.name, line)));
}
