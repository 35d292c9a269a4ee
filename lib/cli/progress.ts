import { createLogUpdate } from "log-update";
import { askToStop, isAskedToStop } from "../local/interrupt";
import { log, type LogSink, logTo } from "../local/log";
import { EXIT } from "./exit";
import { hang, isTerminal, paint, printable, type Style } from "./output";

const { stderr } = process;
const FRAME_MS = 100;
const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

export const plainLines: LogSink = (subject, message) =>
  void stderr.write(`${hang(`${subject}  `, message, stderr)}\n`);

/** How a node's last message says that its work has ended, or has yet to begin. */
const MARKS: readonly [RegExp, string, Style][] = [
  [/^(ready in|healthy on|done)/, "✓", "green"],
  [/^failed/, "✗", "red"],
  [/^(queued|held|paused|skipped|not reached)/, "·", "dim"],
];

/** One line for each node, redrawn in place. Warnings, and lines about anything but a node, scroll away above. */
class LiveLines {
  private readonly update = createLogUpdate(stderr, { showCursor: true });
  private readonly latest = new Map<string, string>();
  private readonly timer = setInterval(() => this.draw(), FRAME_MS);

  constructor(private readonly nodes: readonly string[]) {}

  readonly say: LogSink = (subject, message) => {
    const isLive = this.nodes.includes(subject) ? !/^(warning|is unhealthy)/.test(message) : /^waiting/.test(message);
    if (isLive) return void this.latest.set(subject, printable(message).split("\n")[0]!);
    if (!this.nodes.includes(subject)) this.latest.delete(subject);
    this.update.clear();
    plainLines(subject, message);
  };

  end(): void {
    clearInterval(this.timer);
    this.update.clear();
    for (const { text } of this.rows("·").filter(({ name }) => this.nodes.includes(name))) stderr.write(`${text}\n`);
  }

  private rows(busyMark: string): { name: string; text: string; isBusy: boolean }[] {
    const names = [...new Set([...this.nodes, ...this.latest.keys()])].filter((name) => this.latest.has(name));
    const width = Math.max(...names.map((name) => name.length));
    return names.map((name) => {
      const message = this.latest.get(name)!;
      const [, mark, style] = MARKS.find(([pattern]) => pattern.test(message)) ?? [];
      const [line, room] = [`${name.padEnd(width)}  ${message}`, stderr.columns - 3];
      const fitted = line.length > room ? `${line.slice(0, room - 1)}…` : line;
      return { name, text: `${paint(style, mark ?? busyMark, stderr)} ${fitted}`, isBusy: mark === undefined };
    });
  }

  private draw(): void {
    const rows = this.rows(SPINNER[Math.floor(Date.now() / FRAME_MS) % SPINNER.length]!);
    // Lines that have left the screen cannot be redrawn, so a large cluster shows the part that is at work.
    const room = Math.max(1, stderr.rows - 3);
    const start = Math.max(0, Math.min(rows.findIndex(({ isBusy }) => isBusy) - 2, rows.length - room));
    const shown = rows.slice(start, start + room).map(({ text }) => text);
    if (rows.length > room) shown.push(`  and ${rows.length - room} more`);
    if (shown.length > 0) this.update(shown.join("\n"));
  }
}

/** Shows the log of long work: on a terminal as a live line for each of `nodes`, and in a pipe as plain lines. */
export async function withProgress<T>(nodes: readonly { name: string }[], work: () => Promise<T>): Promise<T> {
  if (!isTerminal(stderr)) return work();
  const live = new LiveLines(nodes.map(({ name }) => name));
  logTo(live.say);
  return work().finally(() => {
    live.end();
    logTo(plainLines);
  });
}

/** A process manager and `npx` can each pass on the one signal. */
const ECHO_MS = 500;
let stopsGently: string | undefined;
let askedAt = 0;

/** Ends the command at once, unless it is changing hosts and this is the first signal. */
export function onSignal(): void {
  if (isAskedToStop() && Date.now() - askedAt < ECHO_MS) return;
  if (stopsGently === undefined || isAskedToStop()) process.exit(EXIT.interrupted);
  askedAt = Date.now();
  askToStop();
  log(stopsGently, "stopping at the next safe point; press Ctrl-C again to stop at once");
}

/** Runs work that changes hosts. Ctrl-C then makes its next `stopIfAsked` throw, and a second one ends the process. */
export async function withSafeStop<T>(subject: string, work: () => Promise<T>): Promise<T> {
  stopsGently = subject;
  return work().finally(() => (stopsGently = undefined));
}
