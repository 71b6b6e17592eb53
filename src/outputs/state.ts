import { createHash } from "node:crypto";
import {
  type Committer,
  type Lease,
  readTableName,
  type StateChange,
  StateKind,
  type StateStore,
  stateRemoval,
  type TableName,
} from "../catalog/index.js";
import { readField, shape } from "../format/index.js";
import type { ChangeKind } from "../reader/index.js";
import type { Layout } from "./layout.js";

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
export interface ParkedRow extends RowPlace {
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
  readonly parked?: readonly ParkedRow[] | undefined;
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

const { listOf, natural, number, object, oneOf, text } = shape;

const readSending = object(
  { version: text, sinceMs: number, sentRows: natural },
  { snapshotId: text, whole: oneOf("start", "truncate", "schema", "gap"), maxRows: number },
);

const readParkedRow = object({
  snapshotId: text,
  path: text,
  position: natural,
  kind: oneOf("deleted", "updated", "inserted"),
  afterVersion: text,
  sinceMs: number,
  reason: text,
});

const CURSOR = new StateKind<Cursor>(
  1,
  object(
    { chosenAs: readTableName, sequence: natural, version: text, notices: natural },
    {
      layout: object({ name: readTableName, fields: listOf(readField), key: listOf(natural) }, { mirror: text }),
      snapshotId: text,
      sending: readSending,
      parked: listOf(readParkedRow),
      index: text,
      checkpoint: object({ uuid: text, seqNos: listOf(number) }),
    },
  ),
);

const RECORD = new StateKind<OutputRecord>(
  1,
  object(
    {
      epoch: text,
      tables: listOf(text),
      troubled: listOf(text),
      notices: listOf(object({ atMs: number, mirror: text, problems: listOf(text) })),
      gaps: listOf(object({ atMs: number, table: text })),
    },
    { failure: object({ sinceMs: number, message: text }) },
  ),
);

const DISABLED = new StateKind(1, object({ urlDigest: text }));

/** A URL's path can be a secret. */
function digestOf(url: string): string {
  return createHash("sha256").update(url).digest("base64url");
}

/** One output's rows in the catalog's state, as JSON. docs/stored-formats.md lists the keys. */
export class OutputState {
  readonly leaseName: string;

  constructor(
    private readonly catalog: StateStore & Committer,
    id: string,
  ) {
    this.leaseName = `output/${encodeURIComponent(id)}`;
  }

  record(): Promise<OutputRecord | undefined> {
    return RECORD.read(this.catalog, `${this.leaseName}/record`);
  }

  cursor(uuid: string): Promise<Cursor | undefined> {
    return CURSOR.read(this.catalog, `${this.leaseName}/table/${uuid}`);
  }

  /** By table UUID. */
  cursors(): Promise<Map<string, Cursor>> {
    return CURSOR.list(this.catalog, `${this.leaseName}/table/`);
  }

  recordChange(record: OutputRecord): StateChange {
    return RECORD.change(`${this.leaseName}/record`, record);
  }

  cursorChange(uuid: string, cursor: Cursor | undefined): StateChange {
    return CURSOR.change(`${this.leaseName}/table/${uuid}`, cursor);
  }

  /** Whether the receiver at this URL has answered 410 Gone. */
  async isDisabled(url: string): Promise<boolean> {
    return (await DISABLED.read(this.catalog, `${this.leaseName}/disabled`))?.urlDigest === digestOf(url);
  }

  /** With no URL, it enables the output again. */
  disabledChange(url: string | undefined): StateChange {
    return DISABLED.change(`${this.leaseName}/disabled`, url ? { urlDigest: digestOf(url) } : undefined);
  }

  removal(): Promise<StateChange[]> {
    return stateRemoval(this.catalog, `${this.leaseName}/`);
  }

  async write(state: readonly StateChange[], lease?: Lease): Promise<void> {
    if (state.length > 0) await this.catalog.commit({ author: "maintenance", state, lease });
  }
}
