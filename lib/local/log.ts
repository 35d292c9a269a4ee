const secrets = new Set<string>();

/** Shorter values would blank out ordinary words, and are no secrets. */
const SHORTEST_SECRET = 6;

/** Keeps a value out of all later output, which may quote a host's journal or a hook. */
export function keepSecret(value: string): void {
  if (value.trim().length >= SHORTEST_SECRET) secrets.add(value.trim());
}

export function redact(text: string): string {
  const longestFirst = [...secrets].sort((a, b) => b.length - a.length);
  return longestFirst
    .reduce((rest, secret) => rest.replaceAll(secret, "[secret]"), text)
    .replace(/K10[0-9a-f]{64}::\S+/g, "[secret]")
    .replace(/(:\/\/)[^/\s]+@/g, "$1[secret]@")
    .replace(/(\bhttps?:\/\/[^\s?]+\?)\S*[^\s.,:;)"']/g, "$1[secret]");
}

export type LogSink = (subject: string, message: string) => void;

let sink: LogSink = (subject, message) => void process.stdout.write(`${subject}  ${message}\n`);

/** Sends later lines elsewhere than to the standard output, which a command keeps for its result. */
export function logTo(next: LogSink): void {
  sink = next;
}

/** Prints one line about a node, or about the cluster. */
export function log(subject: string, message: string): void {
  sink(subject, redact(message));
}

export function secondsSince(start: number): string {
  return `${((Date.now() - start) / 1000).toFixed(1)} s`;
}
