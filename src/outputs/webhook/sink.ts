import { createHash } from "node:crypto";
import { displayName } from "../../catalog/index.js";
import { currentSnapshot, stringifyJson } from "../../format/index.js";
import type { ChangeKind } from "../../reader/index.js";
import type { WebhookConfig } from "../config.js";
import { followsCursor, passed, replacesAllRows, sendingOf, versionAt } from "../history.js";
import { HttpClient, ReceiverError, RowsRefused } from "../http-client.js";
import { type Layout, layoutOf } from "../layout.js";
import type { PageSource } from "../page-source.js";
import type { Sink, SinkTurn } from "../sink.js";
import type { Cursor, MirrorNotice } from "../state.js";
import { timeOf } from "../step.js";
import { type EventType, isWanted, keyNames, layoutChanges, layoutFacts, outdatesRows } from "./events.js";
import { signedHeaders } from "./signature.js";
import { guardUrl } from "./url-guard.js";

const TIMEOUT_MS = 15_000;
/** Content Too Large and Unprocessable Content. A 400 is what many receivers answer to a wrong signature. */
const REFUSALS_OF_CONTENT = [413, 422];
const KINDS: readonly ChangeKind[] = ["deleted", "updated", "inserted"];

interface Message {
  readonly type: EventType;
  readonly atMs: number;
  readonly data: object;
  /** JSON objects, with commas between. */
  readonly rows?: string;
  /** Tells it from an earlier message with the same content. */
  readonly occasion: readonly unknown[];
}

function fixFor(status: number): string | undefined {
  if (status >= 300 && status < 400) return "Lake follows no redirect: give the final URL.";
  if (status === 401 || status === 403) return "Check that the receiver has the same secret.";
  return status === 413 ? "Let the receiver take larger bodies." : undefined;
}

/** Sends each step as one signed request. Nothing of a reply but its status is ever shown. */
export class WebhookSink implements Sink {
  private client: HttpClient | undefined;
  private readonly kinds: readonly ChangeKind[];

  constructor(
    private readonly config: WebhookConfig,
    private readonly terms: { epoch: string; allowedHosts: readonly string[]; pages: PageSource; signal: AbortSignal },
  ) {
    this.kinds = KINDS.filter((kind) => isWanted(config.events, `row.${kind}`));
  }

  followsMoves(): boolean {
    return false;
  }

  async take(turn: SinkTurn): Promise<Cursor> {
    const { table, cursor, step } = turn;
    if (step.kind === "describe") return this.describe(turn, step.layout);
    if (step.kind === "gap") return this.admitGap(turn);
    if (step.kind === "page" || step.kind === "resend") return this.sendPage(turn);
    const { snapshot } = step;
    const cause = snapshot.summary?.["lake.cause"];
    const isUnwantedCopy = this.config.initialRows === "none" && cause === "copy" && cursor.snapshotId === undefined;
    if (this.kinds.length === 0 || isUnwantedCopy)
      return { ...cursor, ...passed(snapshot, versionAt(table.metadata, snapshot, cursor.version)) };
    const isEmptied = cause === "truncate" && replacesAllRows(snapshot) && followsCursor(snapshot, cursor);
    return {
      ...cursor,
      sending: sendingOf(table.metadata, snapshot, cursor.version, isEmptied ? "truncate" : undefined),
    };
  }

  async drop(uuid: string, { layout }: Cursor): Promise<void> {
    if (!layout) return;
    const data = { table: displayName(layout.name), table_id: uuid };
    await this.post({ type: "schema.dropped", atMs: Date.now(), data, occasion: [] });
  }

  announce({ atMs, mirror, problems }: MirrorNotice): Promise<void> {
    const type = problems.length > 0 ? "mirror.unhealthy" : "mirror.healthy";
    return this.post({ type, atMs, data: { mirror, problems }, occasion: [atMs] });
  }

  async close(): Promise<void> {
    await this.client?.close();
  }

  private async describe(turn: SinkTurn, layout: Layout): Promise<Cursor> {
    const { table, cursor, step } = turn;
    const changes = cursor.layout && layoutChanges(table, cursor.layout, layout);
    const data = { changes, ...layoutFacts(layout, turn.withheld) };
    if (changes?.length !== 0)
      await this.notify(
        { ...turn, cursor: { ...cursor, layout } },
        changes ? "schema.changed" : "schema.created",
        data,
      );
    const described = { ...cursor, layout, notices: cursor.notices + 1 };
    if (cursor.sending && !cursor.layout)
      return { ...described, sending: sendingOf(table.metadata, step.snapshot, cursor.version, "start") };
    const hasRows = cursor.snapshotId && this.kinds.length > 0;
    if (!cursor.layout || !hasRows || !step.snapshot || !outdatesRows(table, cursor.layout, layout)) return described;
    return { ...described, sending: sendingOf(table.metadata, step.snapshot, cursor.version, "schema") };
  }

  private async admitGap(turn: SinkTurn): Promise<Cursor> {
    const { table, cursor, step } = turn;
    const resends = this.config.initialRows === "all";
    const snapshot = resends ? currentSnapshot(table.metadata) : step.snapshot;
    const sending = sendingOf(table.metadata, snapshot, cursor.sending?.version ?? cursor.version, "gap");
    const message = `Changes to ${displayName(table.name)} expired or were purged before they could be delivered.`;
    const [afterVersion] = [cursor.version, ...(cursor.parked ?? []).map((row) => row.afterVersion)]
      .map(BigInt)
      .sort((a, b) => Number(a - b));
    const versions = { after_version: afterVersion, through_version: BigInt(sending.version) };
    await this.notify(turn, "delivery.gap", { ...versions, message });
    const told = { ...cursor, parked: undefined, notices: cursor.notices + 1 };
    if (!resends) return { ...told, ...passed(snapshot, sending.version) };
    const layout = layoutOf(table, undefined, cursor.layout);
    const described = await this.describe({ ...turn, cursor: told, step: { kind: "gap", snapshot } }, layout);
    return { ...described, sending };
  }

  private async sendPage(turn: SinkTurn): Promise<Cursor> {
    const { cursor, step } = turn;
    const { version, whole, sentRows } = cursor.sending ?? { version: cursor.version };
    const { "lake.position": position = null, "lake.cause": cause = null } = step.snapshot?.summary ?? {};
    const facts = { version: BigInt(version), position, key: keyNames(cursor.layout!) };
    const form = { encoding: { kind: "rows" }, kinds: this.kinds, maxRows: this.config.batchRows } as const;
    return this.terms.pages.deliver(turn, form, async ({ kind, text }) => {
      if (whole && whole !== "start" && sentRows === 0)
        await this.notify(turn, "row.reset", { ...facts, cause: whole });
      if (kind) await this.notify(turn, `row.${kind}`, { ...facts, cause: whole ?? cause }, text);
    });
  }

  private notify(turn: SinkTurn, type: EventType, facts: object, rows = ""): Promise<void> {
    const { table, cursor, step } = turn;
    const data = { table: displayName(cursor.layout?.name ?? table.name), table_id: table.uuid, ...facts };
    // Equal rows of a table without a key can be parked side by side.
    const offset = step.kind === "resend" ? [step.row.path, step.row.position] : cursor.sending?.sentRows;
    return this.post({ type, atMs: timeOf(turn), data, rows, occasion: [cursor.notices, offset] });
  }

  private async post({ type, atMs, data, rows, occasion }: Message): Promise<void> {
    const { url, secrets, events, isGuarded } = this.config;
    const { epoch, allowedHosts, signal } = this.terms;
    if (!isWanted(events, type)) return;
    const lookup = isGuarded ? guardUrl(url, allowedHosts) : undefined;
    this.client ??= new HttpClient({ url, timeoutMs: TIMEOUT_MS, signal, lookup });
    const json = rows ? `${stringifyJson(data).slice(0, -1)},"rows":[${rows}]}` : stringifyJson(data);
    const digest = createHash("sha256")
      .update(JSON.stringify([epoch, type, occasion]))
      .update(json)
      .digest("hex");
    const body = Buffer.from(`{"type":"${type}","timestamp":"${new Date(atMs).toISOString()}","data":${json}}`);
    const headers = {
      "content-type": "application/json",
      ...signedHeaders(secrets, `msg_${digest.slice(0, 32)}`, body),
    };
    const reply = await this.client.request("POST", "", headers, body);
    const { status } = reply;
    if (status >= 200 && status <= 299) return;
    const Failure = rows && REFUSALS_OF_CONTENT.includes(status) ? RowsRefused : ReceiverError;
    throw new Failure(`${this.client.origin} answered ${status}.`, reply, fixFor(status));
  }
}
