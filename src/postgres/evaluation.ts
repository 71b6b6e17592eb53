import { isLakeError } from "../base/index.js";
import { cellAt, cellsOf } from "./cells.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./errors.js";
import type { Expression, ExpressionColumn } from "./expressions.js";
import { lesserOwner, namesUserObjects, withOwnerFunction } from "./owner-rights.js";
import { NULL_CELL } from "./pgoutput.js";
import { quoteText, sqlFile } from "./sql-file.js";
import { type Cells, isFailureCell } from "./values/column-decoder.js";
import { inputOf } from "./values/decoder.js";
import { OID } from "./values/type-mapping.js";

const ARRAY_HEADER_BYTES = 20;
const READ_ONLY = "25006";
/** Whatever the values are, so trying each row would be in vain. */
const NO_SUCH_CAST = "42846";

/** By attnum, one column of rows as Postgres prints it. A cell without a value, or with a failure, counts as NULL. */
export type Given = ReadonlyMap<number, Cells>;

export interface Evaluated {
  /** One column, with NULL where the expression failed. */
  readonly cells: Cells;
  /** By row, the SQLSTATE. Postgres's message is left behind, since it may quote a hidden value. */
  readonly failures: ReadonlyMap<number, string>;
}

/** Whether Postgres raised this over a statement or a value, rather than for trouble of its own. */
export function isEvaluationFailure(error: unknown): boolean {
  const state = sqlState(error) ?? "";
  return state === READ_ONLY || (isLakeError(error, "failed") && /^(\d|P0|XX)/.test(state));
}

/** A `text[]` in Postgres's binary format, in which values need no quoting. */
function toArray({ input: { bytes }, places, rowCount }: Cells): Buffer {
  let size = ARRAY_HEADER_BYTES + 4 * rowCount;
  for (let row = 0; row < rowCount; row++) size += Math.max(0, places[2 * row + 1]!);
  const array = Buffer.allocUnsafe(size);
  let at = [1, 1, OID.text, rowCount, 1].reduce((offset, word) => array.writeInt32BE(word, offset), 0);
  for (let row = 0; row < rowCount; row++) {
    const start = places[2 * row]!;
    const length = isFailureCell(bytes, start, places[2 * row + 1]!) ? NULL_CELL : places[2 * row + 1]!;
    at = array.writeInt32BE(Math.max(NULL_CELL, length), at);
    if (length > 0) at += bytes.copy(array, at, start, start + length);
  }
  return array.subarray(0, at);
}

function fromArray(array: Buffer, rowCount: number): Cells {
  const places = new Int32Array(2 * rowCount);
  for (let row = 0, at = ARRAY_HEADER_BYTES; row < rowCount; row++) {
    const length = array.readInt32BE(at);
    places[2 * row] = at + 4;
    places[2 * row + 1] = length;
    at += 4 + Math.max(0, length);
  }
  return { input: inputOf(array), places, columnCount: 1, rowCount };
}

/** The given rows as a query with a text column `v<attnum>` for each column, and its parameters. */
function givenRows(columns: readonly ExpressionColumn[], given: Given, rowCount: number): [string, Buffer[]] {
  const list = columns.map(({ attnum }, at) => `pg_catalog.unnest($${at + 1}::pg_catalog.text[]) AS v${attnum}`);
  const arrays = columns.map(({ attnum }) => toArray(given.get(attnum)!));
  return [`SELECT ${list.join(", ") || `pg_catalog.generate_series(1, ${rowCount})`}`, arrays];
}

/** A query for the expressions' results `r<index>`. The offsets keep Postgres from working any value out twice. */
function resultsOf(
  expressions: readonly Expression[],
  columns: readonly ExpressionColumn[],
  row: string,
  from = "",
): string {
  const values = columns.map(
    ({ attnum, type, collation }) =>
      `${row}.v${attnum}::${type}${collation ? ` COLLATE ${collation}` : ""} AS c${attnum}`,
  );
  const results = expressions.map(({ expression }, at) => `${expression} AS r${at}`);
  return `(SELECT ${results.join(", ")} FROM (SELECT ${values.join(", ")} ${from} OFFSET 0) typed OFFSET 0) results`;
}

/** As `printed`, but safe under the user's search path. */
function textOf(name: string): string {
  return `CASE WHEN pg_catalog.num_nulls(${name}) = 0 THEN pg_catalog.concat(${name}) END`;
}

/**
 * Users' functions find what they call by the search path, as in the application's own sessions. Other expressions keep
 * the pinned one, so that no user's function can stand in for a built-in one.
 */
async function readOnly<T>(
  db: Connection,
  expressions: readonly Expression[],
  action: () => Promise<T>,
  start: "BEGIN" | "SET TRANSACTION" = "BEGIN",
): Promise<T> {
  await db.query(`${start} READ ONLY; ${expressions.some(namesUserObjects) ? "SET LOCAL search_path TO DEFAULT" : ""}`);
  try {
    return await action();
  } finally {
    await db.query("ROLLBACK");
  }
}

async function evaluateAll(
  db: Connection,
  expressions: readonly Expression[],
  given: Given,
  rowCount: number,
): Promise<Evaluated[]> {
  const columns = [...new Map(expressions.flatMap((each) => each.columns).map((each) => [each.attnum, each])).values()];
  const [rows, arrays] = givenRows(columns, given, rowCount);
  const list = expressions.map((_, at) => `pg_catalog.array_send(pg_catalog.array_agg(${textOf(`r${at}`)})) AS r${at}`);
  const query = `SELECT ${list.join(", ")} FROM ${resultsOf(expressions, columns, "given", `FROM (${rows}) given`)}`;
  const [result = {}] = await readOnly(db, expressions, () => db.query<Record<string, Buffer>>(query, arrays));
  return Object.values(result).map((array) => ({ cells: fromArray(array, rowCount), failures: new Map() }));
}

async function evaluateEach(
  db: Connection,
  expression: Expression,
  given: Given,
  rowCount: number,
  owner: string | undefined,
): Promise<Evaluated> {
  const [rows, arrays] = givenRows(expression.columns, given, rowCount);
  const query = `SELECT ${textOf("r0")} FROM ${resultsOf([expression], expression.columns, "lake_row")}`;
  type Results = { texts: Buffer; states: (string | null)[] };
  const block = `DO ${quoteText(sqlFile("evaluate-each").replace(":expression", () => query))}`;
  const run = async (): Promise<Results[]> => {
    await db.query(`DECLARE lake_given NO SCROLL CURSOR FOR ${rows}`, arrays);
    return owner
      ? db.query("SELECT * FROM pg_temp.lake_as_owner($1)", [block])
      : db.query(`${block}; FETCH lake_results`);
  };
  const [{ texts, states }] = (await (owner
    ? withOwnerFunction(db, owner, () => readOnly(db, [expression], run, "SET TRANSACTION"))
    : readOnly(db, [expression], run))) as [Results];
  const failures = new Map(states.flatMap((state, row) => (state === null ? [] : [[row, state] as const])));
  return { cells: fromArray(texts, rowCount), failures };
}

/**
 * Has Postgres evaluate expressions over a table's rows, read-only, in a few round trips however many rows they fail on.
 * What users wrote runs with no more rights than the table's owner has.
 */
export async function evaluate(
  db: Connection,
  table: number,
  expressions: readonly Expression[],
  given: Given,
  rowCount: number,
): Promise<Evaluated[]> {
  if (rowCount === 0) return expressions.map(() => ({ cells: cellsOf([], 1), failures: new Map() }));
  const owners = await Promise.all(
    expressions.map((each) => (namesUserObjects(each) ? lesserOwner(db, each.partition ?? table) : undefined)),
  );
  try {
    if (!owners.some(Boolean)) return await evaluateAll(db, expressions, given, rowCount);
  } catch (error) {
    if (!isEvaluationFailure(error)) throw error;
    if (sqlState(error) === NO_SUCH_CAST && expressions.length === 1) {
      const rows = [...Array(rowCount).keys()];
      const cells = cellsOf(
        rows.map(() => [NULL_CELL]),
        1,
      );
      return [{ cells, failures: new Map(rows.map((row) => [row, NO_SUCH_CAST])) }];
    }
  }
  const results: Evaluated[] = [];
  for (const each of expressions) {
    if (expressions.length > 1) results.push(...(await evaluate(db, table, [each], given, rowCount)));
    else results.push(await evaluateEach(db, each, given, rowCount, owners[0]));
  }
  return results;
}

/** For a few rows, or rare work: `texts` has the rows of each of the expression's columns. A failure gives null. */
export async function evaluateTexts(
  db: Connection,
  table: number,
  expression: Expression,
  texts: readonly (readonly (string | null)[])[],
  rowCount: number,
): Promise<(string | null)[]> {
  const asCells = (column: readonly (string | null)[] = []): Cells =>
    cellsOf(
      column.map((text) => [text === null ? NULL_CELL : Buffer.from(text)]),
      1,
    );
  const given = new Map(expression.columns.map(({ attnum }, at) => [attnum, asCells(texts[at])]));
  const [{ cells }] = (await evaluate(db, table, [expression], given, rowCount)) as [Evaluated];
  return Array.from({ length: rowCount }, (_, row) => {
    const value = cellAt(cells, row, 0);
    return typeof value === "number" ? null : value.toString();
  });
}
