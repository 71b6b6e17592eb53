import { createHash } from "node:crypto";
import { LakeError } from "../base/index.js";
import type { Catalog, Lease, StateChange, TableName } from "../catalog/index.js";
import type { ChangeKind } from "../reader/index.js";
import type { Layout } from "./layout.js";

/** Covers every row that outputs keep in the catalog's state. */
export const STATE_FORMAT = 1;

/** A change that is being sent in pages. It is stored before the first goes out, so that a restart sends the same. */
export interface Sending {
  /** Absent for a table that has no snapshot. */
  readonly snapshotId?: string | undefined;
  readonly version: string;
  /** When the change began to wait. */
  readonly sinceMs: number;
  /** Why all of the table's rows are sent, in place of what differs from the cursor's snapshot. */
  readonly whole?: "start" | "truncate" | "schema" | "gap" | undefined;
  readonly sentRows: number;
  /** Keeps the next page small, after a larger one was refused. */
  readonly maxRows?: number | undefined;
}

export interface RowPlace {
  /** A snapshot that has the file. */
  readonly snapshotId: string;
  readonly path: string;
  readonly position: number;
}

/** A change of one row that the receiver refused. Only its place is stored, so that a purge leaves nothing of it here. */
export interface HeldRow extends RowPlace {
  readonly kind: ChangeKind;
  /** The version before the change. */
  readonly afterVersion: string;
  readonly sinceMs: number;
  readonly reason: string;
}

/** Tells an index from a copy of itself that has gone back in time. */
export interface IndexCheckpoint {
  readonly uuid: string;
  /** The highest sequence number of each shard, which every write raises. */
  readonly seqNos: readonly number[];
}

/** How far one output has got with one table. It holds no value of any row. Snapshot IDs and versions are decimal. */
export interface Cursor {
  /** The name under which `tables:` chose it. It stays chosen through renames. */
  readonly chosenAs: TableName;
  /** What the receiver was last told. */
  readonly layout?: Layout | undefined;
  /** The last snapshot that was delivered whole, with its sequence number and version. */
  readonly snapshotId?: string | undefined;
  readonly sequence: number;
  readonly version: string;
  /** Counts the notices sent, so that equal ones get different IDs. */
  readonly notices: number;
  readonly sending?: Sending | undefined;
  readonly held?: readonly HeldRow[] | undefined;
  /** The search index that is being written, and how the last write left it. */
  readonly index?: string | undefined;
  readonly checkpoint?: IndexCheckpoint | undefined;
}

export interface MirrorNotice {
  readonly atMs: number;
  readonly mirror: string;
  readonly problems: readonly string[];
}

export interface OutputRecord {
  readonly format: number;
  /** Random, so that an output which starts anew repeats no message ID. */
  readonly epoch: string;
  /** The patterns that the cursors were made for. */
  readonly tables: readonly string[];
  /** Mirrors whose last notice, sent or waiting, told of trouble. */
  readonly troubled: readonly string[];
  readonly notices: readonly MirrorNotice[];
  /** The latest times that changes were gone before they could be delivered. */
  readonly gaps: readonly { readonly atMs: number; readonly table: string }[];
  /** Lasts until the receiver has taken something, or nothing is left for it to take. */
  readonly failure?: { readonly sinceMs: number; readonly message: string } | undefined;
}

export function checkFormat(format: number, what: string): void {
  if (format > STATE_FORMAT)
    throw new LakeError("failed", `${what} was last written by a newer Lake.`, { fix: "Upgrade Lake." });
}

/** A URL's path can be a secret. */
function digestOf(url: string): string {
  return createHash("sha256").update(url).digest("base64url");
}

/** One output's rows in the catalog's state, as JSON. docs/stored-formats.md lists the keys. */
export class OutputState {
  readonly leaseName: string;

  constructor(
    private readonly catalog: Catalog,
    private readonly id: string,
  ) {
    this.leaseName = `output/${encodeURIComponent(id)}`;
  }

  async record(): Promise<OutputRecord | undefined> {
    const record = await this.read<OutputRecord>("record");
    checkFormat(record?.format ?? 0, `The state of ${this.id}`);
    return record;
  }

  cursor(uuid: string): Promise<Cursor | undefined> {
    return this.read(`table/${uuid}`);
  }

  /** By table UUID. */
  async cursors(): Promise<Map<string, Cursor>> {
    const prefix = `${this.leaseName}/table/`;
    const rows = await this.catalog.listState(prefix);
    return new Map(rows.map(({ key, value }) => [key.slice(prefix.length), JSON.parse(value) as Cursor]));
  }

  recordChange(record: OutputRecord): StateChange {
    return { key: `${this.leaseName}/record`, value: JSON.stringify(record) };
  }

  cursorChange(uuid: string, cursor: Cursor | undefined): StateChange {
    return { key: `${this.leaseName}/table/${uuid}`, value: cursor && JSON.stringify(cursor) };
  }

  /** Whether the receiver at this URL has answered 410 Gone. */
  async isDisabled(url: string): Promise<boolean> {
    return (await this.read<{ urlDigest: string }>("disabled"))?.urlDigest === digestOf(url);
  }

  /** With no URL, it enables the output again. */
  disabledChange(url: string | undefined): StateChange {
    return { key: `${this.leaseName}/disabled`, value: url && JSON.stringify({ urlDigest: digestOf(url) }) };
  }

  async removal(): Promise<StateChange[]> {
    return (await this.catalog.listState(`${this.leaseName}/`)).map(({ key }) => ({ key, value: undefined }));
  }

  async write(state: readonly StateChange[], lease?: Lease): Promise<void> {
    if (state.length > 0) await this.catalog.commit({ author: "maintenance", state, lease });
  }

  private async read<T>(key: string): Promise<T | undefined> {
    const text = await this.catalog.readState(`${this.leaseName}/${key}`);
    return text === undefined ? undefined : (JSON.parse(text) as T);
  }
}
