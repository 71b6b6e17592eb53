import { type Column, ColumnBuilder, isNull } from "../../columns/index.js";
import {
  asDecoded,
  type Cells,
  type Connection,
  type CopiedRows,
  checkFilter,
  copyRows,
  type DecodedColumn,
  type Evaluated,
  evaluate,
  filterCondition,
  type Given,
  inputOf,
  inShape,
  isEvaluationFailure,
  type Leaf,
  NULL_CELL,
  overridesVirtualColumn,
  type RowChoice,
  type Shape,
} from "../../postgres/index.js";
import { constantColumn, decodeCells, selectCells } from "../apply/cells.js";
import { computeCells } from "../apply/computed-cells.js";
import type { AskSource } from "../apply/conversion.js";
import { type Computation, computationsOf, neededFor } from "../options/computations.js";
import { isComputed, isLakeColumn, lakeValue, TRUE } from "../options/lake-columns.js";
import type { MirroredColumn } from "../options/layout.js";
import { type Mask, masked, type TableOptions } from "../options/options.js";

export interface RowSource {
  readonly shape: Shape;
  readonly leaf: Leaf;
  readonly options: TableOptions;
  readonly columns: readonly MirroredColumn[];
  /** For the columns that only old versions show. */
  readonly casts: readonly Computation[];
  readonly maskKey: string | undefined;
}

export interface SourceRows extends CopiedRows {
  /** The SQLSTATE for each row that was left out because `where:` failed on it. */
  readonly unjudged: readonly string[];
}

/**
 * `direct` leaves `where` and generated columns to the query that reads the table, which fails as a whole if one of them
 * does. `apart` reads every row as text, and evaluates them as for the stream.
 */
export type Evaluation = "direct" | "apart";

/** The first failure goes no further, since Postgres quotes the value, which may be a hidden one. */
export function directOrApart<T>(
  { shape, options }: Pick<RowSource, "shape" | "options">,
  read: (evaluation: Evaluation) => Promise<T>,
): Promise<T> {
  return read("direct").catch((error: unknown) => {
    const evaluates = options.where || shape.columns.some(({ streamed }) => !streamed);
    if (!evaluates || !isEvaluationFailure(error)) throw error;
    return read("apart");
  });
}

function asCells(column: Column): Cells {
  const { values, offsets = [], length } = column;
  const places = new Int32Array(2 * length);
  for (let row = 0; row < length; row++) {
    places[2 * row] = offsets[row]!;
    places[2 * row + 1] = isNull(column, row) ? NULL_CELL : offsets[row + 1]! - offsets[row]!;
  }
  const input = inputOf(Buffer.from(values.buffer, values.byteOffset, values.length));
  return { input, places, columnCount: 1, rowCount: length };
}

function maskedColumn(column: Column, mask: Mask, key: string | undefined): Column {
  const out = new ColumnBuilder("string", column.length);
  for (let row = 0; row < column.length; row++) {
    const text = isNull(column, row)
      ? undefined
      : masked(mask, key, column.values.subarray(column.offsets![row], column.offsets![row + 1]));
    if (text) out.appendBytes(text, 0, text.length);
    else out.appendNull();
  }
  return out.finish();
}

function matching(given: Given, { cells: { input, places, rowCount } }: Evaluated): { given: Given; length: number } {
  const isTrue = (row: number): boolean => places[2 * row + 1] === 1 && input.bytes[places[2 * row]!] === TRUE[0];
  const rows = [...Array(rowCount).keys()].filter(isTrue);
  return {
    given: new Map([...given].map(([attnum, cells]) => [attnum, selectCells(cells, rows)])),
    length: rows.length,
  };
}

/** Reads a leaf's rows as the lake is to have them. `ask` needs another connection, since this one is busy reading. */
export async function* sourceRows(
  db: Connection,
  ask: AskSource,
  { shape, leaf, options, columns, casts, maskKey }: RowSource,
  choice: RowChoice,
  evaluation: Evaluation,
): AsyncIterable<SourceRows> {
  const isApart = evaluation === "apart" || overridesVirtualColumn(leaf, shape);
  const condition = options.where && filterCondition(options.where, shape);
  const filter = isApart && options.where ? inShape(options.where, shape) : undefined;
  if (filter) await checkFilter(db, filter, shape);
  const fed = columns.filter(({ source }) => !isLakeColumn(source));
  const read = isApart ? [] : fed.filter(({ source }) => !isComputed(source));
  const wanted = [
    ...fed.filter((column) => !read.includes(column)).map(({ source }) => source),
    ...(filter?.columns ?? []),
  ];
  const known = [...computationsOf(shape, options, leaf.oid), ...casts].filter((each) => isApart || isComputed(each));
  const { computations, inputs } = neededFor(
    wanted.map(({ attnum }) => attnum),
    known,
  );
  const texts = shape.columns
    .filter(({ attnum }) => inputs.includes(attnum))
    .map((column) => ({ source: asDecoded(column, true), type: "string" }));

  for await (const rows of copyRows(db, leaf, [...read, ...texts], { ...choice, ...(!isApart && { condition }) })) {
    let { length } = rows;
    let given: Given = new Map(
      texts.map(({ source }, at) => [source.attnum, asCells(rows.columns[read.length + at]!.column)]),
    );
    if (computations.length > 0)
      given = await ask((other) => computeCells(other, shape.oid, computations, given, length));
    const [judged] = filter ? await ask((other) => evaluate(other, shape.oid, [filter], given, length)) : [];
    if (judged) ({ given, length } = matching(given, judged));
    const shaped = columns.map((column): DecodedColumn => {
      const { attnum } = column.source;
      const cells = given.get(attnum);
      const values = read.includes(column)
        ? rows.columns[read.indexOf(column)]
        : cells && decodeCells([column], cells)[0];
      if (!values)
        return { column: constantColumn(column, lakeValue(attnum), length), rounded: 0, clamped: 0, rejects: [] };
      return column.mask ? { ...values, column: maskedColumn(values.column, column.mask, maskKey) } : values;
    });
    yield { columns: shaped, length, release: rows.release, unjudged: [...(judged?.failures.values() ?? [])] };
  }
}
