import { LakeError } from "../base/index.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./errors.js";
import type { Shape, SourceColumn } from "./shape.js";
import { quoteName } from "./sql-file.js";

const RESULT = '"lake where"';
const NOT_IMMUTABLE = "42P17";

/** A `where:` condition, bound to columns. Postgres evaluates it, for copies and for the stream, so the two agree. */
export interface RowFilter {
  /** As the user wrote it. */
  readonly text: string;
  /** With every function and operator qualified, over columns named `c<attnum>`. */
  readonly expression: string;
  readonly columns: readonly {
    readonly attnum: number;
    /** As in `text`. */
    readonly name: string;
    readonly type: string;
    readonly collation: string | null;
  }[];
}

/**
 * Has Postgres read the condition as that of a generated column, in a temporary table that is rolled back. That refuses
 * one whose answer for a row can change by itself, such as one on `now()`, which no stream could follow.
 */
export async function compileFilter(
  db: Connection,
  shape: Shape,
  text: string,
  names: ReadonlyMap<string, SourceColumn>,
): Promise<RowFilter> {
  const list = [...names].map(([name, column]) => `${quoteName(column.name)} AS ${quoteName(name)}`);
  try {
    await db.query(`BEGIN; SET LOCAL search_path TO DEFAULT;
      CREATE TEMPORARY TABLE lake_filter AS SELECT ${list.join(", ")} FROM ${quoteName(shape.schema, shape.name)} WITH NO DATA;
      ALTER TABLE pg_temp.lake_filter ADD ${RESULT} bool GENERATED ALWAYS AS ((${text}\n) IS TRUE) STORED;
      SET LOCAL search_path = pg_catalog, pg_temp`);
    const used = await db.prepared<{ name: string; collation: string | null }>("filter-columns", []);
    const columns = used.map(({ name, collation }) => ({
      attnum: names.get(name)!.attnum,
      name,
      type: names.get(name)!.type.sql,
      collation,
    }));
    const renames = [...names].map(([name], at) => [quoteName(name), `"lake ${at}"`, `c${names.get(name)!.attnum}`]);
    const rename = (step: number): string =>
      renames.map((path) => `ALTER TABLE lake_filter RENAME ${path[step]} TO ${path[step + 1]};`).join("");
    const expression = await db.value<string>(
      `${rename(0)} ${rename(1)} SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'lake_filter'::regclass`,
    );
    return { text, expression, columns };
  } catch (error) {
    if (sqlState(error) !== NOT_IMMUTABLE) throw error;
    throw new LakeError("failed", "its answer for a row can change while the row does not", {
      fix: "Use only the row's own columns and immutable functions: no now(), no subquery, and no cast that depends on the time zone.",
    });
  } finally {
    await db.query("ROLLBACK");
  }
}

/** The filter as a condition on the table's rows under today's names. */
export function filterCondition({ expression, columns }: RowFilter, shape: Shape): string {
  const list = columns.map(({ attnum, name }) => {
    const column = shape.columns.find((each) => each.attnum === attnum && each.streamed);
    if (column) return `${quoteName(column.name)} AS c${attnum}`;
    throw new LakeError("failed", `Its where: needs the column ${name}, which is gone.`, {
      fix: "Change the condition in lake.yaml.",
    });
  });
  return `(SELECT ${expression} FROM (SELECT ${list.join(", ")}) filtered)`;
}

/** Throws what a copy would if the filter no longer suits the table's columns. It reads no row. */
export async function checkFilter(db: Connection, filter: RowFilter, shape: Shape): Promise<void> {
  await db.query(`SELECT FROM ${quoteName(shape.schema, shape.name)} WHERE ${filterCondition(filter, shape)} LIMIT 0`);
}

/** Which rows match, given each of the filter's columns as the text of its value in every row. */
export async function matchingRows(
  db: Connection,
  filter: RowFilter,
  rowCount: number,
  texts: readonly (string | null)[][],
): Promise<Set<number>> {
  const arrays = ["generate_series(0, $1::int - 1)", ...texts.map((_, at) => `unnest($${at + 2}::text[])`)];
  const values = filter.columns.map(
    ({ attnum, type, collation }, at) => `v${at}::${type}${collation ? ` COLLATE ${collation}` : ""} AS c${attnum}`,
  );
  const given = `ROWS FROM (${arrays.join(", ")}) given(${["place", ...texts.map((_, at) => `v${at}`)].join(", ")})`;
  const query = `SELECT coalesce(array_agg(place), '{}') FROM (SELECT ${["place", ...values].join(", ")} FROM ${given}) filtered WHERE ${filter.expression}`;
  try {
    return new Set(await db.value<number[]>(query, [rowCount, ...texts]));
  } catch (error) {
    // The condition no longer suits the column's type.
    if (sqlState(error)?.startsWith("42")) throw failureWith(sqlState(error)!);
    throw filterFailure(error) ?? error;
  }
}

function failureWith(state: string): LakeError {
  return new LakeError("invalid", `Its where: failed with SQLSTATE ${state}.`, {
    fix: "Postgres's message may quote a value that is held back. To see it, run the condition in the source.",
  });
}

/** The error without its words, if it is one that a condition, or a function that it calls, raises over a value. */
export function filterFailure(error: unknown): LakeError | undefined {
  const state = sqlState(error) ?? "";
  return /^(22|23|2F|38|39|P0)...$/.test(state) ? failureWith(state) : undefined;
}
