import {
  type Cells,
  type Connection,
  cellAt,
  type Evaluated,
  evaluate,
  failureCell,
  type Given,
  isFailureCell,
  NULL_CELL,
  type StreamValue,
  UNCHANGED_CELL,
  withValues,
} from "../../postgres/index.js";
import type { Computation } from "../options/computations.js";

/** What a row has in place of the result, because an input is one that an update left alone, or has itself failed. */
function passedOn(inputs: readonly Cells[], row: number): StreamValue | undefined {
  for (const cells of inputs) {
    const length = cells.places[2 * row + 1]!;
    if (length === UNCHANGED_CELL || isFailureCell(cells.input.bytes, cells.places[2 * row]!, length))
      return cellAt(cells, row, 0);
  }
  return undefined;
}

function settled({ expression, quotes }: Computation, given: Given, { cells, failures }: Evaluated): Cells {
  const inputs = expression.columns.flatMap(({ attnum }) => given.get(attnum) ?? []);
  const values = new Map<number, StreamValue>();
  for (const [row, state] of failures) {
    const value = quotes && inputs[0] ? cellAt(inputs[0], row, 0) : undefined;
    const reason = `${quotes ? "the cast to its old type" : "its expression"} failed with SQLSTATE ${state}`;
    values.set(row, value === NULL_CELL ? value : failureCell({ value: value?.toString() ?? null, reason }));
  }
  for (let row = 0; row < cells.rowCount; row++) {
    const value = passedOn(inputs, row);
    if (value !== undefined) values.set(row, value);
  }
  return withValues(cells, values);
}

/** Adds the computations' columns to the given ones. Those that need no other's result are evaluated together. */
export async function computeCells(
  db: Connection,
  table: number,
  computations: readonly Computation[],
  given: Given,
  rowCount: number,
): Promise<Given> {
  const known = new Map(given);
  for (let waiting = computations; waiting.length > 0; ) {
    const isWaiting = ({ attnum }: { attnum: number }): boolean => waiting.some((each) => each.attnum === attnum);
    const ready = waiting.filter(({ expression }) => !expression.columns.some(isWaiting));
    const expressions = ready.map(({ expression }) => expression);
    const results = await evaluate(db, table, expressions, known, rowCount);
    for (const [at, each] of ready.entries()) known.set(each.attnum, settled(each, known, results[at]!));
    waiting = waiting.filter((each) => !ready.includes(each));
  }
  return known;
}
