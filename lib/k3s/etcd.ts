import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import protobuf from "protobufjs";
import { allFinished, Failure, messageOf, PermanentError } from "../local/errors";
import { connectTls, type Endpoint } from "./tls";

export const ETCD_CLIENT_PORT = 2379;
export const ETCD_PEER_PORT = 2380;

/** The fields that we use, by their numbers in etcd's API. gRPC is the one interface that every k3s release serves. */
const { root: messages } = protobuf.parse(`
  syntax = "proto3";
  message Empty {}
  message Target { uint64 id = 1; }
  message Key { bytes key = 1; }
  message Compaction { int64 revision = 1; bool physical = 2; }
  message Alarm { int32 action = 1; uint64 memberId = 2; int32 type = 3; }
  message Header { uint64 memberId = 2; int64 revision = 3; }
  message Status {
    Header header = 1; int64 size = 3; uint64 leader = 4; repeated string errors = 8; int64 used = 9;
    bool isLearner = 10; int64 quota = 12;
  }
  message Member { uint64 id = 1; string name = 2; repeated string peerUrls = 3; bool isLearner = 5; }
  message Members { repeated Member members = 2; }
`);

/** Ids have 64 bits, so they are decimal strings. */
export interface EtcdMember {
  readonly id: string;
  /** Empty until the member has started. */
  readonly name: string;
  readonly address: string;
  readonly isLearner: boolean;
}

export interface Alarm {
  /** NOSPACE or CORRUPT. */
  readonly type: string;
  /** The member that raised it. */
  readonly memberId: string;
}

export interface EtcdStatus {
  readonly id: string;
  readonly leader: string;
  readonly revision: number;
  /** The size of this member's database file, which is what the quota limits. */
  readonly sizeBytes: number;
  /** The part of the file that holds data. Defragmenting frees the rest. */
  readonly usedBytes: number;
  /** Only etcd 3.6 and later report it. */
  readonly quotaBytes?: number;
  /** Those of the whole cluster. */
  readonly alarms: readonly Alarm[];
}

interface StatusMessage {
  readonly header: { readonly memberId: string; readonly revision: string };
  readonly size: string;
  readonly leader: string;
  readonly errors: readonly string[];
  readonly used: string;
  readonly isLearner: boolean;
  readonly quota: string;
}

/** etcd lists an alarm among its errors, as "memberID:7 alarm:NOSPACE". It leaves out an id of 0. */
function alarmIn(error: string): Alarm | undefined {
  const type = /alarm:(\w+)/.exec(error)?.[1];
  return type === undefined ? undefined : { type, memberId: /memberID:(\d+)/.exec(error)?.[1] ?? "0" };
}

/** etcd refuses writes on every member. The member that reports the alarm may be healthy itself. */
export class EtcdAlarm extends PermanentError {
  constructor(alarm: string) {
    super(
      `etcd has a ${alarm} alarm, so the whole cluster takes no writes. ` +
        (alarm === "NOSPACE"
          ? "Its database has reached its quota, and no node can be proved healthy until that is fixed. Run `cdktf-k3s etcd defrag`, which frees space and clears the alarm."
          : "Its members do not have the same data. Restore a snapshot."),
    );
  }
}

const CALL_MS = 3_000;
const CHANGE_MS = 15_000;
const MOVE_POLL_MS = 30;
const [DEACTIVATE, NOSPACE] = [2, 1];
const GRPC_HEADERS = { "content-type": "application/grpc", te: "trailers" };

/** One member of the embedded etcd. */
export class Etcd {
  private session?: Promise<ClientHttp2Session>;

  constructor(private readonly endpoint: Endpoint) {}

  /** The members as this one knows them, with or without a quorum. */
  async members(): Promise<EtcdMember[]> {
    type Members = { members: (EtcdMember & { peerUrls: string[] })[] };
    const { members } = await this.call<Members>("Cluster/MemberList", "Empty", {}, "Members");
    const addressIn = (url: string): string => new URL(url).hostname.replace(/^\[|\]$/g, "");
    return members.map(({ peerUrls, ...member }) => ({ ...member, address: addressIn(peerUrls[0]!) }));
  }

  /** Throws unless this member is a voter, has no alarm, and can serve a read that needs quorum. */
  async serving({ despiteAlarms = false } = {}): Promise<EtcdStatus> {
    const status = this.call<StatusMessage>("Maintenance/Status", "Empty", {}, "Status").then((answer) => {
      const { header, leader, size, used, quota, errors, isLearner } = answer;
      if (isLearner) throw new Failure("it is still a learner");
      const alarms = errors.flatMap((error) => alarmIn(error) ?? []);
      if (alarms[0] && !despiteAlarms) throw new EtcdAlarm(alarms[0].type);
      if (errors.length > alarms.length) throw new Failure(errors.join("; "));
      const space = { sizeBytes: Number(size), usedBytes: Number(used), quotaBytes: Number(quota) || undefined };
      return { id: header.memberId, leader, revision: Number(header.revision), ...space, alarms };
    });
    const read = this.call("KV/Range", "Key", { key: Buffer.from("health") }, "Empty");
    return (await allFinished([status, read]))[0];
  }

  /**
   * Has all members drop the versions of keys that were superseded before `revision`. It returns when this member has
   * done so, also if another was asked first.
   */
  async compact(revision: number, limitMs: number): Promise<void> {
    await this.call("KV/Compact", "Compaction", { revision, physical: true }, "Empty", limitMs).catch(
      (error: unknown) => {
        if (!messageOf(error).includes("revision has been compacted")) throw error;
      },
    );
  }

  /** This member copies its data to a new file, and answers nothing meanwhile. It goes on if the caller goes away. */
  async defragment(limitMs: number): Promise<void> {
    await this.call("Maintenance/Defragment", "Empty", {}, "Empty", limitMs);
  }

  async clearNoSpaceAlarm(memberId: string): Promise<void> {
    await this.call("Maintenance/Alarm", "Alarm", { action: DEACTIVATE, memberId, type: NOSPACE }, "Empty", CHANGE_MS);
  }

  /** Only the leader accepts this. It answers at its next heartbeat, long after the move, so its status is asked meanwhile. */
  async moveLeader(to: string): Promise<void> {
    let isAnswered = false;
    const answer = this.call("Maintenance/MoveLeader", "Target", { id: to }, "Empty", CHANGE_MS);
    const hasMoved = async (): Promise<void> => {
      while (!isAnswered) {
        await sleep(MOVE_POLL_MS);
        const status = await this.call<StatusMessage>("Maintenance/Status", "Empty", {}, "Status").catch(
          () => undefined,
        );
        if (status?.leader === to) return;
      }
    };
    await Promise.race([answer, hasMoved()]).finally(() => (isAnswered = true));
  }

  async removeMember(id: string): Promise<void> {
    await this.call("Cluster/MemberRemove", "Target", { id }, "Empty", CHANGE_MS);
  }

  private async call<T>(
    method: string,
    requestType: string,
    fields: object,
    responseType: string,
    limitMs: number = CALL_MS,
  ): Promise<T> {
    const [input, output] = [messages.lookupType(requestType), messages.lookupType(responseType)];
    const message = input.encode(input.fromObject(fields)).finish();
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(message.length, 1);
    const answer = await this.exchange(`/etcdserverpb.${method}`, Buffer.concat([prefix, message]), limitMs);
    return output.toObject(output.decode(answer.subarray(prefix.length)), { longs: String, defaults: true }) as T;
  }

  private async exchange(path: string, frame: Buffer, limitMs: number): Promise<Buffer> {
    const session = await this.open();
    return new Promise((resolve, reject) => {
      const stream = session.request({ ":method": "POST", ":path": path, ...GRPC_HEADERS });
      const chunks: Buffer[] = [];
      let outcome: IncomingHttpHeaders = {};
      const timer = setTimeout(() => {
        reject(new Failure(`no answer in ${limitMs / 1000} s`));
        this.session = undefined;
        session.close();
        stream.close();
      }, limitMs);
      for (const event of ["response", "trailers"]) {
        stream.on(event, (headers: IncomingHttpHeaders) => (outcome = { ...outcome, ...headers }));
      }
      stream.on("data", (chunk: Buffer) => chunks.push(chunk)).on("error", reject);
      stream.on("close", () => {
        clearTimeout(timer);
        if (outcome["grpc-status"] === "0") resolve(Buffer.concat(chunks));
        else reject(new Failure(String(outcome["grpc-message"] ?? "the connection was closed")));
      });
      stream.end(frame);
    });
  }

  private async open(): Promise<ClientHttp2Session> {
    const last = this.session;
    const known = await last?.catch(() => undefined);
    if (known && !known.closed && !known.destroyed) return known;
    // Concurrent calls share the new session.
    if (this.session && this.session !== last) return this.session;
    this.session = connectTls(this.endpoint, "h2").then((socket) =>
      // Each open stream gets the error too.
      connect("https://localhost", { createConnection: () => socket }).on("error", () => undefined),
    );
    return this.session;
  }
}
