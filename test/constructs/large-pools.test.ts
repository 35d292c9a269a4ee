import { Resource } from "@cdktf/provider-null/lib/resource";
import { Fn, ref, TerraformStack, Token } from "cdktf";
import { expect, test } from "vitest";
import { nodes, synth } from "./synth";

const poolOf = (agents) => ({ agents: [], agentPools: [{ name: "web", agents }] });

/** The locals of a pool whose hosts `hostOf` gives. `vm` is a counted resource. */
function localsWith(size, hostOf) {
  return synth((stack) => {
    const vm = new Resource(stack, "vm", { count: size });
    return poolOf(nodes("web", size).map(({ name }, i) => ({ name, host: hostOf(i, stack, vm) })));
  }).locals;
}

const written = (text) => (i, stack) => Token.asString(ref(text.replace("#", i), stack));

test("a large membership takes its keys from a local, and they are the names, as in a small one", () => {
  const { resource, locals } = synth(poolOf(nodes("web", 50)));

  expect(resource.terraform_data.prod_membership.for_each).toBe("${local.prod_members_keys}");
  expect(locals.prod_members_keys).toEqual(
    Object.fromEntries([...nodes("cp", 3), ...nodes("web", 50)].map(({ name }) => [name, name])),
  );
});

test("moving agents into a pool leaves what membership stores as it is", () => {
  const agents = nodes("web", 20);

  expect(synth(poolOf(agents)).locals.prod_members).toEqual(synth({ agents }).locals.prod_members);
});

test.each([
  ["an index", written("null_resource.vm[#].id"), "null_resource.vm", "${@[3].id}"],
  ["a key", written('data.cloud_vm.all["n#"].ip'), "data.cloud_vm.all", '${@["n3"].ip}'],
  ["a splat", written("element(null_resource.vm.*.id, #)"), "null_resource.vm", "${element(@.*.id, 3)}"],
  [
    "functions",
    (i, _, vm) => Token.asString(Fn.lookup(Fn.element(vm.fqn, i), "id", "none")),
    "null_resource.vm",
    '${lookup(element(@, 3), "id", "none")}',
  ],
])("a resource that many hosts pick from by %s is read once", (_, hostOf, address, fourth) => {
  const locals = localsWith(11, hostOf);

  expect(locals.prod_values_resources).toEqual({ [address]: `\${${address}}` });
  expect(locals.prod_values).toContain(fourth.replace("@", `local.prod_values_resources["${address}"]`));
});

test.each([
  ["a few picks", 10, "null_resource.vm[#].id"],
  ["separate resources", 11, "null_resource.vm#.id"],
  ["a module, all of which would become a dependency", 11, "module.my_vms[#].ip"],
  ["a variable", 11, "var.my_hosts[#]"],
  ["text that looks like a resource", 11, 'lower("null_resource.vm[#]")'],
])("tokens stay as they are written for %s", (_, size, text) => {
  const locals = localsWith(size, written(text));

  expect(locals).not.toHaveProperty("prod_values_resources");
  expect(locals.prod_values).toContain(`\${${text.replace("#", 3)}}`);
});

test("each host of a large pool leads to its own token, and only a few lead there directly", () => {
  const locals = localsWith(50, written("null_resource.vm#.id"));
  const references = nodes("web", 50).map(({ name }) =>
    /^\$\{local\.(\w+)\[(\d+)\]\}$/.exec(locals.prod_triggers["null_resource.prod_pool_web"][`${name}/host`]),
  );

  expect(locals.prod_values_alias).toBe("${local.prod_values}");
  expect(references.map(([, local]) => local)).toEqual([
    ...Array(10).fill("prod_values"),
    ...Array(40).fill("prod_values_alias"),
  ]);
  expect(references.map(([, , index]) => locals.prod_values[index])).toEqual(
    references.map((_, i) => `\${null_resource.vm${i}.id}`),
  );
});

test("picks from a resource in another stack go through that stack's outputs", () => {
  const { locals } = synth(
    (stack) => {
      const other = new TerraformStack(stack.node.scope, "machines");
      const hostOf = written("null_resource.vm[#].id");
      const agents = nodes("web", 11).map(({ name }, i) => ({ name, host: hostOf(i, other) }));
      return poolOf(agents);
    },
    (_, stack) => stack.prepareStack(),
  );

  expect(JSON.stringify(locals.prod_values)).toContain("data.terraform_remote_state.");
  expect(locals).not.toHaveProperty("prod_values_resources");
});

test.each([
  ["100 separate resources", 100, "null_resource.vm#.id", true],
  ["100 modules", 100, "module.vm#.ip", true],
  ["99 separate resources", 99, "null_resource.vm#.id", false],
  ["one counted resource", 100, "null_resource.vm[#].id", false],
  ["100 variables", 100, "var.my_host#", false],
])("synth warns that the state grows with the square of the pool for %s: %s", (_, size, text, warns) => {
  let cluster;
  synth(
    (stack) => poolOf(nodes("web", size).map(({ name }, i) => ({ name, host: written(text)(i, stack) }))),
    (made) => (cluster = made),
  );

  const warnings = cluster.node.metadata.map(({ data }) => data).filter((data) => /separate resources/.test(data));
  expect(warnings).toEqual(warns ? [expect.stringMatching(/from 100 separate .*`count`.*Fn\.element/)] : []);
});
