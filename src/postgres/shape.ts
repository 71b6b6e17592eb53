/** A column's declared type, and what it comes to once domains and one level of array are seen through. */
export interface SourceType {
  readonly oid: number;
  readonly modifier: number;
  /** As SQL spells it. */
  readonly sql: string;
  /** Of the value itself or, in an array, of an element. */
  readonly baseOid: number;
  readonly baseModifier: number;
  readonly array?: { readonly dimensions: number; readonly delimiter: string };
  /** Set if the base type is pgvector's `vector`, or PostGIS's `geometry` or `geography`, whose oids vary. */
  readonly extension?: "vector" | "geometry" | undefined;
}

export interface Generation {
  /** The attnums that the column is computed from. */
  readonly from: readonly number[];
  /** Changes with the expression. */
  readonly stamp: string;
}

export interface SourceColumn {
  readonly attnum: number;
  readonly name: string;
  readonly type: SourceType;
  readonly notNull: boolean;
  /** False for a generated column that this Postgres does not stream. */
  readonly streamed: boolean;
  readonly generated?: Generation;
  readonly default?: string;
  readonly comment?: string;
}

export interface SourceName {
  readonly schema: string;
  readonly name: string;
}

/** A table that holds rows: a plain table itself, or a partition. Its columns go by the root's attnums. */
export interface Leaf extends SourceName {
  readonly oid: number;
  /** False for an unlogged or foreign partition. */
  readonly streamed: boolean;
  /** The streamed columns, in the order that this table's rows have them. */
  readonly order: readonly number[];
  /** Columns that are unique after every single change, and are streamed with it. */
  readonly key?: readonly number[];
  /** What rows older than a column show for it, by attnum, as the text of an array of one element. */
  readonly missing?: Readonly<Record<number, string>>;
  /** By attnum, where this partition has an expression of its own: that one, or the root's if the column is virtual. */
  readonly generated?: Readonly<Record<number, Generation>>;
  /** Changes with each rewrite, TRUNCATE and VACUUM FULL. */
  readonly filenode: number;
  /** Changes whenever a column is altered, even to what it was. */
  readonly columnsStamp: string;
  /** Changes when the partition is detached and attached again. */
  readonly attachedStamp: string;
}

/** A table as the source's catalog describes it at one instant. `sql/describe.sql` makes it, and mirrors store it. */
export interface Shape extends SourceName {
  readonly oid: number;
  readonly kind: "table" | "partitioned" | "partition";
  readonly comment?: string;
  readonly columns: readonly SourceColumn[];
  /** Counts dropped columns too. */
  readonly lastAttnum: number;
  readonly primaryKey?: readonly number[];
  readonly leaves: readonly Leaf[];
  /** Enum labels and composite types' members, by their oids: when one changes, old rows print differently. */
  readonly spellings?: Readonly<Record<string, string>>;
  /** By publication. Changes when the table leaves it and returns, which leaves a gap in the stream. */
  readonly memberships?: Readonly<Record<string, number>>;
  /** Present while the event triggers are on and their key is readable. Changes if they have been off. */
  readonly triggerStamp?: string;
}

/** For people, and for `tables:` patterns: quoted only where it would be ambiguous. */
export function sourceName(table: SourceName): string {
  return [table.schema, table.name]
    .map((part) => (/[."*]/.test(part) ? `"${part.replaceAll('"', '""')}"` : part))
    .join(".");
}

/** A trigger that an administrator installed for an earlier release does not tell how columns are generated. */
export function withGenerations(shape: Shape, known: Shape): Shape {
  const columns = shape.columns.map((column) => {
    const isUntold = !column.streamed && !column.generated;
    const generated = isUntold && known.columns.find(({ attnum }) => attnum === column.attnum)?.generated;
    return generated ? { ...column, generated } : column;
  });
  if (columns.every((column, at) => column === shape.columns[at])) return shape;
  const leaves = shape.leaves.map((leaf) => {
    const generated = known.leaves.find(({ oid }) => oid === leaf.oid)?.generated;
    return generated ? { ...leaf, generated } : leaf;
  });
  return { ...shape, columns, leaves };
}

/** Whether a query of the leaf would show a virtual column otherwise than a query of its table does. */
export function overridesVirtualColumn(leaf: Leaf, { columns }: Shape): boolean {
  return columns.some(({ attnum, generated }) => generated && leaf.generated?.[attnum]?.stamp === generated.stamp);
}

/** How a leaf's rows come by a generated column. Without a leaf, how the table's own definition has it. */
export function generationIn(leaf: Leaf | undefined, { attnum, generated }: SourceColumn): Generation | undefined {
  return leaf?.generated?.[attnum] ?? generated;
}
