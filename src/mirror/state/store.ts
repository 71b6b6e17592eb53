import type { Problem } from "../../base/index.js";
import { type StateChange, StateKind, type StateRow, type StateStore, stateRemoval } from "../../catalog/index.js";
import { shape } from "../../format/index.js";
import type { CommitFacts } from "../../system-tables/index.js";
import type { Entry } from "../apply/change-log.js";
import { migrateTableRecord } from "../model/format-1.js";
import type { Freshness } from "../model/freshness.js";
import type { Pending, Placed, Placement, Refresh, TableState } from "../model/table-state.js";
import type { Lineage } from "../options/lineage.js";
import type { Answer, Health, MirrorRequest, Progress, SourceRecord, TableRecord } from "./records.js";

const { boolean, listOf, matching, natural, number, object, oneOf, tagged, text } = shape;

/** Checks the members that all else hangs on. Those below them are as Postgres or Lake made them, and pass as they are. */
export function outlined<T>(outline: shape.Shape<unknown>): shape.Shape<T> {
  return outline as shape.Shape<T>;
}

const lsn = matching(/^[0-9A-F]+\/[0-9A-F]+$/, "a position in the log");
const name = object({ schema: text, name: text });
const problem = object({ cause: text }, { fix: text });
const refresh = outlined<Refresh>(object({ id: text, reason: text, newLeaves: listOf(natural) }));
const placed = outlined<Placed>(object({ kind: oneOf("placed"), name, partial: boolean }));
const pending = outlined<Pending>(object({ kind: oneOf("pending") }));
const placement = tagged<Placement, "kind">("kind", { placed, pending });
const state = tagged<TableState, "kind">("kind", {
  streaming: object({ placement: placed }),
  refreshing: object({ placement, refresh }),
  stopped: object({ placement, refresh, problem, retryAtMs: number }),
  retrying: object({ placement, refresh, problem }),
  blocked: object({ placement: pending, refresh, problem }),
});
const described = object({
  oid: natural,
  columns: listOf(object({ attnum: natural, name: text })),
  leaves: listOf(name),
});
const members = { oid: natural, name, rule: text, options: object({}), uuid: text, location: text, shape: described };
const record = outlined<TableRecord>(object({ ...members, state }));
const recordOfFormat1 = outlined<Parameters<typeof migrateTableRecord>[0]>(object(members));
const readRecord: shape.Shape<TableRecord> = (value, path) =>
  record(shape.isObject(value) && !("state" in value) ? migrateTableRecord(recordOfFormat1(value, path)) : value, path);

/**
 * Every kind of row under a mirror's prefix, but for those of copies. A key that ends in a slash has a row for each
 * suffix.
 */
const KINDS = {
  source: new StateKind(
    2,
    outlined<SourceRecord>(
      object({
        slot: text,
        identity: text,
        ready: boolean,
        timeline: natural,
        bindings: listOf(object({ from: text, oid: natural })),
      }),
    ),
  ),
  progress: new StateKind(
    1,
    outlined<Progress>(object({ position: lsn, reconciled: lsn, behind: listOf(object({ oid: natural })) })),
  ),
  "table/": new StateKind(2, readRecord),
  "spool/": new StateKind(
    2,
    outlined<{ readonly entries: readonly Entry[] }>(object({ entries: listOf(object({ kind: text })) })),
  ),
  /** Marks a lake table whose source table is gone, so that a new one may carry it on. */
  "former/": new StateKind<object>(1, object({})),
  /** Kept while the mirror has no source: after a teardown, or on its way to a restored one. */
  "former/lineage": new StateKind(
    1,
    outlined<{ readonly tables: readonly Lineage[] }>(object({ tables: listOf(object({})) })),
  ),
  /** The table that was renamed from this name. */
  "vacated/": new StateKind(1, object({ uuid: text })),
  "request/": new StateKind<MirrorRequest>(1, object({ kind: oneOf("resync", "verify") }, { oids: listOf(natural) })),
  "answer/": new StateKind(
    1,
    outlined<Answer>(object({}, { error: text, verifications: listOf(object({ table: text })) })),
  ),
  paused: new StateKind(1, object({ sinceMs: number })),
  health: new StateKind(1, outlined<Health>(object({}, { waiting: problem, pausedSinceMs: number }))),
  "health/freshness": new StateKind<Freshness>(1, object({ asOfMs: number }, { position: lsn })),
  /** What ended a session. Only a commit which shows that it has passed removes it. */
  "health/fault": new StateKind<Problem>(1, problem),
  /** Those that are not in `_lake.commits` yet. */
  commits: new StateKind(
    2,
    outlined<{ readonly facts: readonly CommitFacts[] }>(object({ facts: listOf(object({ atMs: number })) })),
  ),
};

type Kinds = typeof KINDS;
type Prefix = keyof Kinds & `${string}/`;
type Key = Exclude<keyof Kinds, Prefix> | `${Prefix}${string}`;
type KindAt<K> = K extends keyof Kinds
  ? Kinds[K]
  : K extends `${infer Head}/${string}`
    ? Kinds[`${Head}/` & Prefix]
    : never;
type ValueAt<K> = KindAt<K> extends StateKind<infer T> ? T : never;

function kindAt<K extends Key | Prefix>(key: K): StateKind<ValueAt<K>> {
  const kind = key in KINDS ? key : key.slice(0, key.indexOf("/") + 1);
  return KINDS[kind as keyof Kinds] as StateKind<never>;
}

/** A mirror's rows in the catalog's state. docs/stored-formats.md lists the keys. */
export class MirrorState {
  readonly leaseName: string;

  constructor(
    private readonly store: StateStore,
    mirror: string,
  ) {
    this.leaseName = `mirror/${encodeURIComponent(mirror)}`;
  }

  keyOf(key: string): string {
    return `${this.leaseName}/${key}`;
  }

  /** With `undefined`, the row is deleted. */
  change<K extends Key>(key: K, value: ValueAt<K> | undefined): StateChange {
    return kindAt(key).change(this.keyOf(key), value);
  }

  async read<K extends Key>(key: K): Promise<ValueAt<K> | undefined> {
    const value = await this.store.readState(this.keyOf(key));
    // Format 1 had the bare list.
    const text = key === "commits" && value?.startsWith("[") ? `{"facts":${value}}` : value;
    return text === undefined ? undefined : kindAt(key).parse({ key: this.keyOf(key), value: text });
  }

  async list<P extends Prefix>(prefix: P): Promise<{ key: `${P}${string}`; value: ValueAt<P> }[]> {
    const rows = await kindAt(prefix).list(this.store, this.keyOf(prefix));
    return Array.from(rows, ([suffix, value]) => ({ key: `${prefix}${suffix}` as const, value }));
  }

  rows(prefix: string): Promise<StateRow[]> {
    return this.store.listState(this.keyOf(prefix));
  }

  removal(prefix: string): Promise<StateChange[]> {
    return stateRemoval(this.store, this.keyOf(prefix));
  }

  source(): Promise<SourceRecord | undefined> {
    return this.read("source");
  }

  async tables(): Promise<TableRecord[]> {
    return (await this.list("table/")).map(({ value }) => value);
  }
}
