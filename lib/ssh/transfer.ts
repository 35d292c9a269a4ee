import { PassThrough, Readable } from "node:stream";
import type { ClientChannel } from "ssh2";
import { Failure, messageOf } from "../local/failure";
import { ConnectionError, LOST } from "./errors";

/** A transfer of any size may take its time, as long as it moves. */
const STALL_SECONDS = 300;
const PIECE_BYTES = 65_536;

/** Resolves when the channel's command has ended well. `moving` is the stream whose data shows progress. */
function outcome(channel: ClientChannel, moving: Readable, what: string): Promise<void> {
  let said = "";
  channel.stderr.on("data", (data: Buffer) => (said += data.toString()));
  return new Promise<void>((resolve, reject) => {
    const fail = (why: string, Kind = Failure): void => {
      clearTimeout(timer);
      reject(new Kind(`${what} failed: ${why}`));
      channel.destroy();
    };
    const timer = setTimeout(() => fail(`nothing moved for ${STALL_SECONDS} s`), STALL_SECONDS * 1000).unref();
    moving.on("data", () => timer.refresh());
    moving.on("error", (error) => fail(messageOf(error), error instanceof ConnectionError ? ConnectionError : Failure));
    channel.on("close", (code?: number | null) => {
      if (code === 0) resolve(clearTimeout(timer));
      else if (typeof code !== "number") fail(LOST, ConnectionError);
      else fail(said.trim().split("\n")[0] || `exit code ${code}`);
    });
  });
}

function* pieces(content: Buffer): Generator<Buffer> {
  for (let at = 0; at < content.length; at += PIECE_BYTES) yield content.subarray(at, at + PIECE_BYTES);
}

/** Feeds the content to the channel's command. */
export async function send(channel: ClientChannel, content: Buffer | Readable, what: string): Promise<void> {
  const source = Buffer.isBuffer(content) ? Readable.from(pieces(content)) : content;
  const done = outcome(channel.resume(), source, what);
  // A source can fail while the channel opens.
  if (source.errored) source.emit("error", source.errored);
  else source.pipe(channel);
  await done.finally(() => source.destroy());
}

/** What the channel's command prints. The stream ends only if the command has ended well. */
export function receive(channel: ClientChannel, what: string): Readable {
  const content = new PassThrough().on("error", () => undefined).on("close", () => channel.destroy());
  outcome(channel, channel, what).then(
    () => content.end(),
    (error: Error) => content.destroy(error),
  );
  return channel.pipe(content, { end: false });
}
