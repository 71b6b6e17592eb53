import { LakeError, type Problem } from "../base/index.js";
import type { StateChange, StateStore, TableName } from "../catalog/index.js";
import type { Shape, SourceName, TransactionMark } from "../postgres/index.js";
import type { ColumnTally } from "../system-tables/index.js";
import type { CopyProgress } from "./api.js";
import { type Format1State, migrateTableRecord } from "./model/format-1.js";
import type { TableState } from "./model/table-state.js";
import type { Lineage } from "./options/lineage.js";
import type { TableOptions } from "./options/options.js";

/** Covers every row under a mirror's prefix in the catalog's state, and the spool files that they name. */
export const STATE_FORMAT = 2;

/** Which source a mirror follows, and through which slot. It is stored before anything is created there. */
export interface SourceRecord {
  readonly format: number;
  /** Also the name of the publication. */
  readonly slot: string;
  readonly identity: string;
  /** The publication as Lake made it. Changes may have been lost if it is any other. */
  readonly publicationStamp?: string | undefined;
  /** False until the slot exists and a position is stored. */
  readonly ready: boolean;
  /** What the names in `tables:` were first seen to mean, so that they follow renames. */
  readonly bindings: readonly NameBinding[];
  /** The tables of which something is hidden, and which come from which. */
  readonly lineage?: readonly Lineage[];
  /** Of the last choice of tables. */
  readonly warnings?: readonly string[];
  /** The log that the position belongs to. */
  readonly timeline: number;
  /** Tables up to this oid are older than the mirror. */
  readonly newestOid: number;
  /** Of the config that the tables' options were last bound from. */
  readonly configStamp: string;
}

export interface NameBinding {
  readonly from: string;
  readonly oid: number;
  readonly column?: string;
  readonly attnum?: number;
}

/** Written with every commit. It is all that `lake wait` has to read. */
export interface Progress {
  readonly position: string;
  /** The last transaction that the stream brought before the position. */
  readonly last?: TransactionMark | undefined;
  /** All tables have been held against the source's catalog as it was at this position or later. */
  readonly reconciled: string;
  /** The tables that are not at the position. */
  readonly behind: readonly { readonly oid: number; readonly name: string; readonly stopped?: string }[];
}

/** What the running process says of itself, for `lake status`. It is written apart from commits. */
export interface Health {
  readonly copies?: readonly (CopyProgress & { readonly oid: number })[];
  /** What it cannot go on without. */
  readonly waiting?: Problem | undefined;
  /** Answers `lake pause`, once the session has ended. */
  readonly pausedSinceMs?: number;
}

/** The key of a Freshness. */
export const FRESHNESS = "health/freshness";
/** The key of the Problem that ended a session. Only a commit which shows that it has passed removes it. */
export const FAULT = "health/fault";

export interface TableRecord {
  readonly oid: number;
  /** The latest that is known. */
  readonly name: SourceName;
  /** The `from` of the rule that chose it. It stays chosen through renames. */
  readonly rule: string;
  readonly options: TableOptions;
  /** Chosen before the table exists, so that its first copy can be written in place. */
  readonly uuid: string;
  readonly location: string;
  readonly state: TableState;
  /** What the lake table's rows and columns stand for. */
  readonly shape: Shape;
  /** Values that did not arrive as they were, since the last whole copy. */
  readonly tallies: readonly ColumnTally[];
  /** What did not come across as it is in the source, since the last whole copy. */
  readonly warnings?: readonly string[] | undefined;
}

/** The name that the mirror wants a table to have in the lake. */
export function destination({ name, options }: Pick<TableRecord, "name" | "options">): SourceName {
  return { ...name, ...options.to };
}

export function lakeName({ schema, name }: SourceName): TableName {
  return { namespace: [schema], name };
}

export function sameName(a: SourceName, b: SourceName): boolean {
  return a.schema === b.schema && a.name === b.name;
}

/** A mirror's rows in the catalog's state, as JSON. docs/stored-formats.md lists the keys. */
export class MirrorState {
  private readonly catalog: StateStore;
  private readonly mirror: string;
  private readonly prefix: string;

  constructor(catalog: StateStore, mirror: string) {
    this.catalog = catalog;
    this.mirror = mirror;
    this.prefix = `mirror/${encodeURIComponent(mirror)}/`;
  }

  get leaseName(): string {
    return this.prefix.slice(0, -1);
  }

  /** With `undefined`, the row is deleted. */
  change(key: string, value: object | undefined): StateChange {
    return { key: this.prefix + key, value: value && JSON.stringify(value) };
  }

  async read<T>(key: string): Promise<T | undefined> {
    const text = await this.catalog.readState(this.prefix + key);
    return text === undefined ? undefined : (JSON.parse(text) as T);
  }

  async list<T>(prefix: string): Promise<{ key: string; value: T }[]> {
    const rows = await this.catalog.listState(this.prefix + prefix);
    return rows.map(({ key, value }) => ({ key: key.slice(this.prefix.length), value: JSON.parse(value) as T }));
  }

  async removal(prefix: string): Promise<StateChange[]> {
    return (await this.catalog.listState(this.prefix + prefix)).map(({ key }) => ({ key, value: undefined }));
  }

  async source(): Promise<SourceRecord | undefined> {
    const source = await this.read<SourceRecord>("source");
    if (source && source.format > STATE_FORMAT) {
      throw new LakeError("failed", `The mirror ${this.mirror} was last run by a newer Lake.`, {
        fix: "Upgrade Lake.",
      });
    }
    return source;
  }

  async tables(): Promise<TableRecord[]> {
    const rows = await this.list<TableRecord | (Omit<TableRecord, "state"> & Format1State)>("table/");
    return rows.map(({ value }) => ("state" in value ? value : migrateTableRecord(value)));
  }
}
