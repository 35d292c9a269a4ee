import fc from "fast-check";

const PIECES = ["$", "%", "{", "}", "${", "%{", "$${", "~", '"', "'", "\\", "\n", "\r", "\t", "\b", " ", "a", "B", "1"];
const ODD = ["-", ".", "/", "=", ":", "#", "`", "$(", "é", "e\u0301", "😀", "\ufeff", "\0", "\ud800", "__proto__"];

/** Short texts of all that a template, JSON, YAML or a shell gives a meaning. */
export const anyText = fc.array(fc.constantFrom(...PIECES, ...ODD), { maxLength: 4 }).map((pieces) => pieces.join(""));

/** The places in a node's props that take text, as a key or as a value. */
export const NODE_PLACES = {
  name: (text) => ({ name: text }),
  host: (text) => ({ host: text }),
  machineId: (text) => ({ machineId: text }),
  "label key": (text) => ({ labels: { [text]: "a" } }),
  "label value": (text) => ({ labels: { a: text } }),
  "annotation key": (text) => ({ annotations: { [text]: "a" } }),
  "annotation value": (text) => ({ annotations: { a: text } }),
  taint: (text) => ({ taints: [`a=${text}:NoSchedule`] }),
  "config key": (text) => ({ config: { [text]: "a" } }),
  "config value": (text) => ({ config: { "pause-image": text, "kubelet-arg": [text, text] } }),
  "env key": (text) => ({ env: { [text]: "a" } }),
  "env value": (text) => ({ env: { A: text } }),
  reference: (text) => ({ env: { A: { file: text } } }),
  hook: (text) => ({ hooks: { ready: text, beforeUninstall: text } }),
  "file path": (text) => ({ files: { [`/etc/app/${text}`]: "a" } }),
  "file content": (text) => ({ files: { "/etc/a": text, "/etc/b": { content: text } } }),
  user: (text) => ({ ssh: { user: text } }),
  bastion: (text) => ({ ssh: { bastion: { host: "jump", user: text, password: { file: text } } } }),
  "key file": (text) => ({ ssh: { privateKeyFile: text } }),
};

/** The same for the cluster's own props. */
export const CLUSTER_PLACES = {
  manifest: (text) => ({ manifests: { a: text } }),
  registry: (text) => ({ registries: { mirrors: { [text]: { endpoint: [text], rewrite: { [text]: text } } } } }),
  installer: (text) => ({ installer: { scriptFile: text, artifactDir: text, imageFiles: [`${text}.tar`] } }),
  selector: (text) => ({ rollout: { drain: { podSelector: text } } }),
  kubeconfig: (text) => ({ kubeconfigPath: text }),
  token: (text) => ({ token: { file: text } }),
};
