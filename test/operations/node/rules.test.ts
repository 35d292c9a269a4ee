import { afterEach, expect, test, vi } from "vitest";
import {
  generationStep,
  skipsEtcdStep,
  strangers,
  unwelcomeJoiners,
  versionSkew,
} from "../../../lib/operations/cluster-rules";
import { decide } from "../../../lib/operations/node/decide";
import { refusals } from "../../../lib/operations/node/rules";
import { runtimeOf } from "../../../lib/spec/cluster";
import { EMPTY, factsOf, NEW, OLD, specOf } from "../fixtures";

function planOf(name, change, seen = {}, before = {}) {
  const node = specOf(name, change);
  const facts = factsOf(specOf(name, before), seen);
  return { node, facts, wanted: runtimeOf(node), action: decide(facts, runtimeOf(node)) };
}
const held = (plan) => ({ ...plan, action: { kind: "hold" } });

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{ version: "v1.34.0+k3s1" }, {}, "skips a minor version. Deploy one at a time: v1.33, then v1.34"],
  [{ version: "v1.31.9+k3s1" }, {}, "goes down a minor version"],
  [
    { version: NEW },
    { freeSpace: new Map([["/var/lib/rancher/k3s", 300]]) },
    "has 300 MiB free, and this change needs 500",
  ],
  [{ version: NEW }, { machine: "mips" }, "no release for its architecture, mips"],
  [{ version: NEW }, { init: undefined }, "neither systemd nor OpenRC"],
  [{ version: NEW }, { hasMemoryCgroup: false }, "its memory cgroup is off"],
  [{ config: { "flannel-iface": "eth1" } }, {}, 'no interface "eth1"'],
  [{ config: { "service-cidr": "10.9.0.0/16" } }, {}, 'changing service-cidr from "10.43.0.0/16" to "10.9.0.0/16"'],
  [{ config: { "secrets-encryption": true } }, {}, "k3s secrets-encrypt"],
  [{ config: { "data-dir": "/srv/k3s" } }, {}, "changing data-dir"],
  [{ config: { debug: true } }, { otherDropIns: [{ debug: false }] }, "overrides debug"],
  [
    {},
    { record: { format: 1, cluster: "prod", node: "cp-9", proved: runtimeOf(specOf()) } },
    'already the node "cp-9"',
  ],
  [{}, { record: undefined, settings: {} }, 'already the node "debian"'],
  [
    {},
    { record: undefined, settings: { "node-name": "cp-1", token: "a", disable: "traefik" } },
    "would drop or change the settings disable (",
  ],
  [{}, { hasOtherRole: true }, "not as a server"],
  [{}, { datastore: "sqlite" }, 'Set `datastore: "sqlite"`'],
])("%j is refused, case %#", (change, facts, message) => {
  expect(refusals(planOf("cp-1", change, facts), "etcd")).toEqual([expect.stringContaining(message)]);
});

test.each([
  { version: NEW },
  { version: "v1.32.1+k3s1" },
  { config: { "cluster-cidr": "10.42.0.0/16", "secrets-encryption": false } },
  { config: { disable: ["servicelb"] } },
])("%j rolls", (change) => {
  expect(refusals(planOf("cp-1", change), "etcd")).toEqual([]);
});

test("an override lifts only its own refusal", () => {
  vi.stubEnv("CDKTF_K3S_ALLOW", "unsafe-config");

  expect(
    refusals(planOf("cp-1", { version: "v1.31.9+k3s1", config: { "cluster-dns": "10.43.0.11" } }), "etcd"),
  ).toEqual([expect.stringContaining("goes down a minor")]);
});

test("no agent gets ahead of a server, or too far behind", () => {
  const upgrade = { version: NEW };

  expect(versionSkew([planOf("cp-1", upgrade), planOf("web-1", upgrade)])).toEqual([]);
  expect(versionSkew([held(planOf("cp-1", upgrade)), planOf("web-1", upgrade)])).toEqual([
    { node: "web-1", text: expect.stringContaining(`newer than a server's ${OLD}`) },
  ]);
  expect(versionSkew([planOf("cp-1", { version: "v1.32.1+k3s1" }), held(planOf("web-1", {}))])).toEqual([]);
  const ancient = { version: "v1.29.4+k3s1" };
  expect(versionSkew([planOf("cp-1", upgrade), planOf("web-1", ancient, {}, ancient)])).toEqual([
    { node: "web-1", text: expect.stringContaining("too far behind") },
  ]);
});

test("new machines may not skip a minor either", () => {
  expect(generationStep([planOf("cp-1", { version: "v1.34.0+k3s1" }, EMPTY)], [planOf("cp-0", {})])).toEqual([
    { node: "cp-1", text: expect.stringContaining("skips a minor") },
  ]);
});

test("a host of another cluster is refused, and so are agents whose servers are all empty", () => {
  const names = (plans) => strangers(plans, true).map(({ node }) => node);

  expect(names([planOf("cp-1", {}), planOf("cp-2", {}, { authority: "theirs" }), planOf("web-1", {})])).toEqual([
    "cp-2",
  ]);
  expect(names([planOf("cp-1", {}, { authority: "new" }), planOf("cp-2", {}), planOf("cp-3", {})])).toEqual(["cp-1"]);
  expect(names([planOf("cp-1", {}, EMPTY), planOf("web-1", {})])).toEqual(["web-1"]);
});

test("a server may not join in the deploy that changes a shared key", () => {
  const joining = (config) => unwelcomeJoiners([planOf("cp-1", { config }), planOf("cp-2", { config }, EMPTY)], []);

  expect(joining({ "disable-network-policy": true })).toEqual([
    { node: "cp-2", text: expect.stringContaining("disable-network-policy") },
  ]);
  expect(joining({ disable: ["traefik"] })).toEqual([]);
});

test("the step to v1.34 warns unless etcd 3.5.26 has run", () => {
  const from = (version) => skipsEtcdStep(planOf("cp-1", { version: "v1.34.3+k3s1" }, {}, { version }));

  expect([from(NEW), from("v1.33.7+k3s3"), from("v1.34.0+k3s1")]).toEqual([true, false, false]);
});

test("a datastore's login may change and an agents' token may be added, but neither may become another", () => {
  const change = (from, to) =>
    refusals(
      planOf("cp-1", to, { datastore: from.datastore ? "external" : "etcd" }, from),
      from.datastore ? "external" : "etcd",
    );
  const at = (endpoint) => ({ datastore: { endpoint } });

  expect(change(at("postgres://a:b@db/k3s"), at("postgres://c:d@db/k3s?sslmode=require"))).toEqual([]);
  expect(change({}, { agentToken: "first" })).toEqual([]);
  expect(change(at("postgres://a:b@db/k3s"), at("postgres://a:b@db/new"))).toEqual([
    expect.stringMatching(/^changing datastore-endpoint would/),
  ]);
  expect(change({ agentToken: "first" }, { agentToken: "second" })).toEqual([
    expect.stringMatching(/^changing agent-token would/),
  ]);
});
