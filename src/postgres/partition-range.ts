import type { Connection } from "./connection.js";
import { type Expression, type ExpressionColumn, overNames } from "./expressions.js";
import type { SourceName } from "./shape.js";
import { quoteName, quoteText, sqlFile } from "./sql-file.js";

/** The rows that a partition takes, whether by range, list or hash, as a filter that Postgres can evaluate. */
export interface PartitionRange extends SourceName {
  readonly filter: Expression;
}

/** The least and the greatest value of a column among some rows, as Postgres prints them. */
export interface ColumnBounds {
  readonly column: ExpressionColumn;
  readonly lower: string;
  readonly upper: string;
}

/** As the source has it now. Undefined for a default partition, and for one that has left its table. */
export async function partitionRange(db: Connection, table: number, leaf: number): Promise<PartitionRange | undefined> {
  type Row = SourceName & { condition: string; columns: ExpressionColumn[] | null };
  const [row] = await db.query<Row>(sqlFile("partition-range"), [leaf, table]);
  if (!row?.columns) return undefined;
  const { schema, name, condition, columns } = row;
  return { schema, name, filter: overNames(condition, columns) };
}

/** False if Postgres's planner can prove that no row within the bounds is in the range. It reads none. */
export async function mayOverlap(
  db: Connection,
  range: PartitionRange,
  bounds: readonly ColumnBounds[],
): Promise<boolean> {
  if (bounds.length === 0) return true;
  const conditions = bounds.map(
    ({ column, lower, upper }) => `${quoteName(column.name)} BETWEEN ${quoteText(lower)} AND ${quoteText(upper)}`,
  );
  const [{ Plan: plan }] = await db.transaction("ISOLATION LEVEL REPEATABLE READ", () =>
    db.value<[{ Plan: { "One-Time Filter"?: string } }]>(
      `SET LOCAL constraint_exclusion = on;
       EXPLAIN (FORMAT JSON) SELECT FROM ONLY ${quoteName(range.schema, range.name)} WHERE ${conditions.join(" AND ")}`,
    ),
  );
  return plan["One-Time Filter"] !== "false";
}
