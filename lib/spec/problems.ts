import type { z } from "zod";
import { SECRET_KEYS } from "./config";
import { conflictsIn } from "./conflicts";
import { type Description, descriptionSchema } from "./description";
import { sizeProblems } from "./limits";

export type Path = readonly PropertyKey[];

export interface Problem {
  readonly path: Path;
  readonly message: string;
  /** The value may be a secret, or is not what is wrong. */
  readonly hideValue?: boolean;
}

/** Tells a Terraform token, whose value is known only at deploy. */
export type IsToken = (value: unknown) => boolean;

/** Props that shape the resource graph, so that they must be known at synth. */
const LITERAL_PROPS: readonly PropertyKey[] = [
  "name",
  "sequential",
  "paused",
  "pauseAfter",
  "maxUnavailable",
  "removalPolicy",
  "wipeData",
  "upgradeStrategy",
  "kubeconfigPath",
  // Terraform prints the stored input of a removal in clear.
  "beforeUninstall",
];
const MAPS: readonly PropertyKey[] = [
  "config",
  "serverConfig",
  "agentConfig",
  "env",
  "labels",
  "annotations",
  "manifests",
  "files",
];
/** Props whose keys are the user's own at every depth. */
const FREE_FORM: readonly PropertyKey[] = ["registries"];

/** No value in or under these is ever repeated. */
const SECRET_PROPS: readonly string[] = ["env", "manifests", "datastore", "registries", "files", "hooks"];
const SECRET_WORDS = /token|secret|password|passphrase|datastore-endpoint/i;
const SECRET_TEXT = /PRIVATE KEY|:[^/]*@|:\/\/[^/]*@|(token|secret|password)\S{0,20}=/i;
/** The only values under `ssh` that are repeated. */
const PLAIN_SSH_PROPS: readonly string[] = ["port", "connectTimeoutSeconds"];

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce<unknown>((value, key) => (value as Record<PropertyKey, unknown> | undefined)?.[key], root);
}

function misplacedTokens(value: unknown, path: Path, isToken: IsToken): Problem[] {
  // The schema passes over this key, which would lose its value.
  if (path.at(-1) === "__proto__") return [{ path, message: "cannot be a key; rename it", hideValue: true }];
  if (typeof value === "object" && value !== null) {
    const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
    return entries.flatMap(([key, child]) => misplacedTokens(child, [...path, key], isToken));
  }
  const mustBeLiteral =
    LITERAL_PROPS.includes(path.at(-1)!) && !MAPS.includes(path.at(-2)!) && !FREE_FORM.includes(path[0]!);
  const message = "must be known at synth; use a literal, not a Terraform value";
  return mustBeLiteral && isToken(value) ? [{ path, message, hideValue: true }] : [];
}

function fromIssue(issue: z.core.$ZodIssue, value: unknown, isToken: IsToken): Problem[] {
  const { path } = issue;
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => ({
      path: [...path, key],
      message: "is not a known prop; check its spelling and its place",
      hideValue: true,
    }));
  }
  if (issue.code === "invalid_key") return [{ path, message: `the key ${issue.issues[0]!.message}`, hideValue: true }];
  const wantsMany = issue.code === "invalid_type" && ["object", "record", "array"].includes(issue.expected);
  if (isToken(value)) {
    const message = "must be written out; only single values in it can be Terraform values";
    return wantsMany ? [{ path, message, hideValue: true }] : [];
  }
  if (value === undefined) return [{ path, message: "is required" }];
  if (issue.code !== "invalid_type") return [{ path, message: issue.message }];
  const kinds: Record<string, string> = {
    object: "an object",
    record: "an object",
    array: "a list",
    int: "a whole number",
  };
  return [{ path, message: `must be ${kinds[issue.expected] ?? `a ${issue.expected}`}` }];
}

function clip(text: string): string {
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

/** A path as its author knows it, such as `agents[web-1].labels`. */
export function placeOf(root: unknown, path: Path): string {
  const place = path.reduce<string>((prefix, key, depth) => {
    if (typeof key !== "number") {
      // Where a key was meant, `NAME=value` or a file's content may stand.
      const shown = clip(
        String(key)
          .replace(/([=\n]|:\/\/(?=[^/]*@))[^]*/, "$1…")
          .replace(/\p{Cc}/gu, " "),
      );
      return prefix === "" ? shown : `${prefix}.${shown}`;
    }
    const name = valueAt(root, [...path.slice(0, depth + 1), "name"]);
    return typeof name === "string" && /^[\w.-]{1,80}$/.test(name) ? `${prefix}[${name}]` : `${prefix}[${key}]`;
  }, "");
  return place || "the cluster";
}

function maybeSecret(path: Path, value: unknown): boolean {
  const keys = path.map(String);
  return (
    keys.some((key) => SECRET_PROPS.includes(key) || SECRET_KEYS.includes(key) || SECRET_WORDS.test(key)) ||
    (keys.includes("ssh") && !PLAIN_SSH_PROPS.includes(keys.at(-1)!)) ||
    [value].flat().some((item) => typeof item === "object" && item !== null) ||
    [value].flat().some((item) => typeof item === "string" && SECRET_TEXT.test(item.slice(0, 4096)))
  );
}

function render(root: unknown, { path, message, hideValue }: Problem): string {
  const where = placeOf(root, path);
  const value = valueAt(root, path);
  if (hideValue || maybeSecret(path, value)) return `${where}: ${message}`;
  const shown = JSON.stringify(value, (_, item: unknown) => (typeof item === "bigint" ? String(item) : item));
  return shown === undefined ? `${where}: ${message}` : `${where}: ${clip(shown)} ${message}`;
}

/**
 * Everything that is wrong with a description, each with its place, its value and the fix.
 * At synth, `isToken` tells the values to leave for the runner. The runner passes none, and gets no values in the
 * messages, since it cannot tell which of them Terraform holds sensitive.
 */
export function problemsIn(description: unknown, isToken?: IsToken): string[] {
  const deferred = isToken ?? ((): boolean => false);
  const issues = (descriptionSchema.safeParse(description).error?.issues ?? []).filter(
    (issue) => !isToken || !onlyTokensAreWrong(issue, description, isToken),
  );
  const problems = issues.flatMap((issue) => fromIssue(issue, valueAt(description, issue.path), deferred));
  // Rules across props read the description by its shape, so they wait until the shape is right.
  const misshapen = problems.some(({ path }) => isStructural(path, description));
  const tooLarge = misshapen || !isToken ? [] : sizeProblems(description as Description);
  return [
    ...tooLarge,
    ...misplacedTokens(description, [], deferred),
    ...problems,
    ...(misshapen ? [] : conflictsIn(description as Description, isToken)),
  ].map((problem) => render(description, isToken ? problem : { ...problem, hideValue: true }));
}

/** A union reports its members' faults inside one issue. */
function onlyTokensAreWrong(issue: z.core.$ZodIssue, root: unknown, isToken: IsToken): boolean {
  if (issue.code !== "invalid_union") return false;
  const isDeferred = ({ path }: z.core.$ZodIssue): boolean =>
    path.length > 0 && isToken(valueAt(root, [...issue.path, ...path]));
  return issue.errors.some((faults) => faults.length > 0 && faults.every(isDeferred));
}

/** Whether a fault at this path means that a list, an object or a config value cannot be walked. */
function isStructural(path: Path, root: unknown): boolean {
  const value = valueAt(root, path);
  const containers = [...MAPS, "servers", "agents", "agentPools", "taints", "installer", "rollout", "ssh", "hooks"];
  const isNodeOrPool = typeof path.at(-1) === "number" && path.at(-2) !== "taints";
  const isOddConfig = MAPS.includes(path.at(-2)!) && typeof value === "object";
  return isNodeOrPool || isOddConfig || containers.includes(path.at(-1)!);
}
