import { createHmac } from "node:crypto";
import { matchesPieces } from "../../base/index.js";
import type { Expression, Shape, SourceColumn, SourceName, TypedExpression } from "../../postgres/index.js";
import type { Outline } from "./likeness.js";

export type Mask = "hash" | "redact";

/** A name in the config, and the column that it was found to mean. It follows that column through renames. */
export interface ColumnChoice {
  readonly column: string;
  readonly attnum?: number;
}

/** A name under `exclude` or `mask`. It stands once by itself, and once for each column that it covers. */
export interface HidingChoice extends ColumnChoice {
  /** The column's name, and the kind of its type, as they were last seen. */
  readonly name?: string | undefined;
  readonly kind?: string | undefined;
  /** Only a column with a higher attnum can be its twin. */
  readonly after?: number | undefined;
  /** It is covered only because it looks like this hidden column, or is generated from it. */
  readonly twinOf?: string | undefined;
}

/** An entry of `compute` or `old_columns`. Its results pass for a source column with this attnum. */
export interface NamedExpression extends TypedExpression {
  readonly name: string;
  readonly attnum: number;
}

/** What the config asks of one table, bound to its columns. */
export interface TableOptions {
  readonly types: readonly (ColumnChoice & { readonly type: string })[];
  /** These two also cover any later column that has the name at any time. A name may have stars in it. */
  readonly exclude: readonly HidingChoice[];
  readonly masks: readonly (HidingChoice & { readonly mask: Mask })[];
  readonly reveal?: readonly ColumnChoice[];
  /** The attnums of the columns that the table's origin shows. They are no twins. */
  readonly shown?: readonly number[];
  /** Hidden tables of which a migration may yet make it a twin. */
  readonly lookalikes?: readonly Outline[];
  /** Tells one `mask_key` from another, and gives neither away. */
  readonly maskKeyId?: string;
  readonly only?: readonly ColumnChoice[];
  readonly where?: Expression;
  readonly compute?: readonly NamedExpression[];
  readonly oldColumns?: readonly NamedExpression[];
  /** The expressions that its generated columns have had, where Postgres does not stream them. */
  readonly generated?: readonly (Expression & { readonly attnum: number; readonly stamp: string })[];
  /** Why some of `compute` and `old_columns` is left out, though it suited the config's first table. */
  readonly unusable?: readonly string[];
  /** Without it, the table's partitioning is left to its users. */
  readonly partitionBy?: readonly (ColumnChoice & { readonly transform: string })[];
  /** False once it has been turned off. Undefined for a table that has never had one. */
  readonly history?: boolean;
  readonly deletedColumn?: string;
  readonly syncedAtColumn?: string;
  /** The parts of the lake table's name that do not follow the source's. */
  readonly to?: Partial<SourceName>;
  /** Why the config cannot be applied to this table, which is stopped while that is so. */
  readonly mistake?: string;
}

const REDACTED = Buffer.from("[redacted]");

export function nameMatches(pattern: string, name: string): boolean {
  return matchesPieces(pattern.split("*"), name);
}

/** The column that a choice means. Once that is dropped, the choice goes by name again. */
export function chosenColumn(shape: Shape, { column, attnum }: ColumnChoice): SourceColumn | undefined {
  return shape.columns.find((each) => each.attnum === attnum) ?? shape.columns.find(({ name }) => name === column);
}

/** The same for `types` and `partition_by`, which can also name a computed column. */
export function chosenAttnum(shape: Shape, { compute }: TableOptions, choice: ColumnChoice): number | undefined {
  return (compute?.find(({ name }) => name === choice.column) ?? chosenColumn(shape, choice))?.attnum;
}

export function hidesColumns({ exclude, masks, only }: TableOptions): boolean {
  return exclude.length + masks.length > 0 || only !== undefined;
}

/** Whether some of what the source sends must reach no file. */
export function withholds(options: TableOptions): boolean {
  return hidesColumns(options) || options.where !== undefined || options.lookalikes !== undefined;
}

/** What stands for a value, given as Postgres prints it. */
export function masked(mask: Mask, key: string | undefined, text: Uint8Array): Buffer {
  return mask === "redact" ? REDACTED : Buffer.from(createHmac("sha256", key!).update(text).digest("hex"));
}
