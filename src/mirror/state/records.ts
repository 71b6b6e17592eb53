import { LakeError, type Problem } from "../../base/index.js";
import type { TableName } from "../../catalog/index.js";
import type { Shape, SourceName, TransactionMark } from "../../postgres/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import type { CopyProgress, Verification } from "../model/api.js";
import type { TableState } from "../model/table-state.js";
import type { Lineage } from "../options/lineage.js";
import type { TableOptions } from "../options/options.js";
import type { NameBinding } from "../options/rules.js";

/** Which source a mirror follows, and through which slot. It is stored before anything is created there. */
export interface SourceRecord {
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

/** Written with every commit. It is all that `lake wait` has to read. */
export interface Progress {
  readonly position: string;
  /** The last transaction that the stream brought before the position. */
  readonly last?: TransactionMark | undefined;
  /** In a mirror that keeps a history: the `_seq` of that transaction. */
  readonly lastSeq?: number | undefined;
  /** All tables have been compared with the source's catalog as it was at this position or later. */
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
  /** The names of the dropped and retyped columns that its versions still show. */
  readonly formerNames?: readonly string[] | undefined;
  /** Values that did not arrive as they were, since the last whole copy. */
  readonly tallies: readonly ColumnTally[];
  /** What did not come across as it is in the source, since the last whole copy. */
  readonly warnings?: readonly string[] | undefined;
}

/**
 * A state row by which a command asks something of whoever holds the mirror's lease. Without oids, it means all tables.
 */
export interface MirrorRequest {
  readonly kind: "resync" | "verify";
  readonly oids?: readonly number[] | undefined;
}

export type RequestKey = `request/${string}`;

export type Answer = { readonly verifications: Verification[] } | { readonly error: string };

export class Paused extends LakeError {
  constructor(mirror: string) {
    super("refused", `The mirror ${mirror} is paused.`, { fix: `\`lake resume ${mirror}\` lets it go on.` });
  }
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
