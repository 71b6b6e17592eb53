import { NULL_CELL, type StreamValue, UNCHANGED_CELL } from "./pgoutput.js";
import type { Cells } from "./values/column-decoder.js";
import { inputOf } from "./values/decoder.js";

export function cellsOf(rows: readonly (readonly StreamValue[])[], columnCount: number): Cells {
  const values = rows.flat();
  const places = new Int32Array(2 * values.length);
  let end = 0;
  for (const [at, value] of values.entries()) {
    places[2 * at] = end;
    places[2 * at + 1] = typeof value === "number" ? value : value.length;
    if (typeof value !== "number") end += value.length;
  }
  const input = inputOf(Buffer.concat(values.filter((value) => typeof value !== "number")));
  return { input, places, columnCount, rowCount: rows.length };
}

export function cellAt({ input, places, columnCount }: Cells, row: number, column: number): StreamValue {
  const at = 2 * (row * columnCount + column);
  const [start, length] = [places[at]!, places[at + 1]!];
  return length === NULL_CELL || length === UNCHANGED_CELL ? length : input.bytes.subarray(start, start + length);
}

/** One column, with other values in some of its rows. */
export function withValues(cells: Cells, values: ReadonlyMap<number, StreamValue>): Cells {
  if (values.size === 0) return cells;
  const [parts, places] = [[cells.input.bytes], cells.places.slice(0, 2 * cells.rowCount)];
  let end = cells.input.bytes.length;
  for (const [row, value] of values) {
    places.set([end, typeof value === "number" ? value : value.length], 2 * row);
    if (typeof value !== "number") end += parts[parts.push(value) - 1]!.length;
  }
  return { ...cells, input: parts.length > 1 ? inputOf(Buffer.concat(parts)) : cells.input, places };
}
