import type { Field, Schema, Snapshot, TableMetadata, Type } from "../../format/index.js";

/** A column for all time. Its Lake ID outlasts renames, drops, and the new field ID of a type change. */
export interface ModelColumn {
  readonly id: number;
  /** As it is in the current schema, or as it last was. */
  readonly field: Field;
  /** The field IDs that it had before, oldest first. */
  readonly formerFieldIds: readonly number[];
  /** Where members were dropped from structs inside it: its type with them put back. */
  readonly fullType?: Type;
}

export interface VersionColumn {
  /** The Lake ID. */
  readonly id: number;
  readonly name: string;
  /** For a column with structs inside: their members' names and order in this version. */
  readonly shape?: Type;
  /** Where the source has changed its type since: the field that has the old one. */
  readonly field?: Field;
}

export interface SchemaVersion {
  /** Counted from 1. */
  readonly version: number;
  readonly timestampMs: number;
  readonly columns: readonly VersionColumn[];
  readonly retired?: boolean;
}

/** Each branch but main has one, even before it has a snapshot. A tag has one if its snapshot's schema is not it. */
export interface BranchSchema {
  readonly name: string;
  readonly schema: Schema;
  /** Main's schema when the branch left it. What differs from `schema` is replayed at promotion. */
  readonly base: Schema;
  /** Main's snapshot when the branch left it. */
  readonly forkSnapshotId?: bigint;
  /** Whether it has changed rows since then. */
  readonly hasOwnRows?: boolean;
}

/** The room that a source column's values have needed, while it had this type. It decides the column's lake type. */
export interface ColumnExtent {
  readonly attnum: number;
  readonly baseOid: number;
  readonly baseModifier: number;
  readonly integerDigits: number;
  readonly fractionDigits: number;
  readonly needsText: boolean;
}

export interface MirrorBinding {
  readonly mirror: string;
  readonly partitioned: boolean;
  /** The oids of the partitions that the source has. Files of any others hold kept rows. */
  readonly leaves?: readonly number[];
  readonly extents?: readonly ColumnExtent[];
  /** Field IDs. */
  readonly key: readonly number[];
  /** Under `soft_delete`, the ID of the field that marks deleted rows. */
  readonly deletedFlag?: number;
  /** `name` is the column's name in the source. `mask` tells how the field's values were masked, if they were. */
  readonly columns: readonly {
    readonly attnum: number;
    readonly name: string;
    readonly fieldId: number;
    readonly mask?: string;
  }[];
}

/** Under `block`, where the plain name waits after the source made a breaking change. */
export interface Hold {
  readonly version: number;
  /** After a breaking type change: the schema that it serves, with the rows of the tag HOLD_TAG. */
  readonly frozen?: Schema;
}

export const HOLD_TAG = "lake-held";

/** A field whose values are served no more. Wherever it stood there is now its stand-in, a field that no file has. */
export interface HiddenField {
  readonly fieldId: number;
  readonly standIn: number;
  /** Its values have left the files too. */
  readonly erased?: boolean | undefined;
}

/** The `mask` of a mirrored column whose field is a stand-in. It differs from any other, so a copy takes a new field. */
export const STAND_IN = "null";

/** What Lake knows of a table beyond Iceberg's metadata. The catalog keeps it, in the property `lake.model`. */
export interface TableModel {
  /** In order of first appearance, dropped ones too. */
  readonly columns: readonly ModelColumn[];
  /** Oldest first. The last has the current schema's columns. */
  readonly versions: readonly SchemaVersion[];
  readonly branches: readonly BranchSchema[];
  readonly mirror?: MirrorBinding;
  /** The binding that it last had, by which a mirror can take it up again. */
  readonly formerMirror?: MirrorBinding | undefined;
  readonly hold?: Hold;
  readonly hidden?: readonly HiddenField[] | undefined;
  /** Every field that was ever written under a mask. */
  readonly masks?: readonly { readonly fieldId: number; readonly mask: string }[] | undefined;
}

export const MODEL_PROPERTY = "lake.model";

/** Describes a table that is the history of another. Only Lake changes such a table. */
export const HISTORY_PROPERTY = "lake.history";
/** No mirror feeds the history any more, so users may drop or rename it. */
export const HISTORY_ENDED_PROPERTY = `${HISTORY_PROPERTY}.ended`;

/** When the table's files last held no deleted row. A purge that sets it may delete files that await their commit. */
export const ERASED_AT_PROPERTY = "lake.erased-at-ms";

/** The rows that an erasure looks for: those of a snapshot, by default main's, to which either test applies. */
export interface RowSearch {
  readonly snapshot?: Snapshot | undefined;
  /** In SQL. */
  readonly condition?: string | undefined;
  /** The row was in this snapshot of main, and main has it no more. */
  readonly deletedSince?: Snapshot | undefined;
  /** Without a key, an update looks like a delete. This spares each row that may only have been updated. */
  readonly sparesUpdates?: boolean | undefined;
}

/** All that the pure rules need of a table. A StoredTable is one. */
export interface TableState {
  readonly metadata: TableMetadata;
  readonly model: TableModel;
}
