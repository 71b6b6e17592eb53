import type { Type } from "../../format/index.js";
import type { Place } from "./place.js";

/** A dotted name: of a table, or of a field inside a column. */
export interface Name {
  readonly parts: readonly string[];
  readonly place: Place;
}

/** A query or an expression, left as text for DuckDB. */
export type Fragment = Place;

export type Properties = ReadonlyMap<string, string>;

export type Position = "first" | { readonly after: Name };

export interface ColumnDefinition {
  readonly name: Name;
  /** Nested field IDs are all 0 until the column joins a table. */
  readonly type: Type;
  readonly required: boolean;
  readonly primaryKey: boolean;
  readonly default: Fragment | undefined;
  readonly doc: string | undefined;
  readonly position: Position | undefined;
}

export interface PartitionTerm {
  /** As the spec spells it: `identity`, `day`, `bucket[16]`. */
  readonly transform: string;
  readonly column: Name;
  readonly place: Place;
}

export type ColumnAction =
  | { readonly kind: "add-column"; readonly column: ColumnDefinition; readonly ifNotExists: boolean }
  | { readonly kind: "drop-column"; readonly column: Name; readonly ifExists: boolean }
  | { readonly kind: "rename-column"; readonly column: Name; readonly to: Name }
  | { readonly kind: "move-column"; readonly column: Name; readonly position: Position }
  | { readonly kind: "set-type"; readonly column: Name; readonly type: Type }
  | { readonly kind: "set-required"; readonly column: Name; readonly required: boolean }
  | { readonly kind: "set-default"; readonly column: Name; readonly default: Fragment | undefined }
  | { readonly kind: "set-doc"; readonly column: Name; readonly doc: string | undefined };

export type TableAction =
  | ColumnAction
  | { readonly kind: "set-properties"; readonly properties: Properties }
  | { readonly kind: "unset-properties"; readonly keys: readonly string[] }
  | { readonly kind: "add-partition-field"; readonly term: PartitionTerm; readonly name: string | undefined }
  | { readonly kind: "drop-partition-field"; readonly term: PartitionTerm };

export interface Argument {
  readonly name: string | undefined;
  /** A string's or a number's text. */
  readonly value: string;
  /** Whether it is the word `main_ref`, whose value is "main". */
  readonly mainRef?: boolean;
  readonly place: Place;
}

export interface TableReference {
  readonly table: Name;
  readonly alias: string | undefined;
}

export interface Assignment {
  readonly column: Name;
  readonly value: Fragment | "default";
}

export type Row = { readonly place: Place; readonly values: readonly (Fragment | "default")[] };

export type MergeAction =
  | { readonly kind: "delete" | "nothing" }
  /** `*` takes each column from its namesake in the source. */
  | { readonly kind: "update"; readonly assignments: readonly Assignment[] | "*" }
  | { readonly kind: "insert"; readonly columns: readonly Name[] | undefined; readonly row: Row | "*" };

export interface MergeClause {
  readonly when: "matched" | "not-matched" | "not-matched-by-source";
  readonly condition: Fragment | undefined;
  readonly action: MergeAction;
}

export type IfExists = "fail" | "skip" | "replace";

interface Kinds {
  query: { query: Fragment };
  explain: { query: Fragment; analyze: boolean };
  "set-time-zone": { zone: string };
  show: { what: "tables" | "views" | "namespaces"; namespace: Name | undefined };
  "show-properties": { table: Name };
  "show-create": { table: Name };
  describe: { table: Name };
  "create-namespace": { namespace: Name; ifExists: IfExists };
  "create-table": {
    table: Name;
    ifExists: IfExists;
    columns: readonly ColumnDefinition[];
    primaryKey: readonly Name[];
    partitionBy: readonly PartitionTerm[];
    properties: Properties;
    query: Fragment | undefined;
  };
  "create-view": { view: Name; ifExists: IfExists; columns: readonly Name[]; properties: Properties; query: Fragment };
  drop: { what: "table" | "view" | "schema"; name: Name; ifExists: boolean; purge: boolean };
  "rename-table": { table: Name; to: Name };
  "alter-table": { table: Name; actions: readonly TableAction[] };
  call: { procedure: Name; arguments: readonly Argument[] };
  insert: {
    table: Name;
    overwrite: boolean;
    columns: readonly Name[] | "by-name" | undefined;
    rows: readonly Row[] | Fragment;
  };
  update: TableReference & {
    assignments: readonly Assignment[];
    from: Fragment | undefined;
    where: Fragment | undefined;
  };
  delete: TableReference & { from: Fragment | undefined; where: Fragment | undefined };
  merge: TableReference & { source: Fragment; on: Fragment | readonly Name[]; clauses: readonly MergeClause[] };
}

/** A statement as its parser returns it, before it is given its place. */
export type Parsed<K extends keyof Kinds = keyof Kinds> = K extends unknown ? Readonly<{ kind: K } & Kinds[K]> : never;

export type Statement<K extends keyof Kinds = keyof Kinds> = Parsed<K> & { readonly place: Place };
