import { type Column, take } from "../../columns/index.js";
import {
  type Cells,
  ColumnDecoder,
  type CopiedColumn,
  cellsOf,
  type DecodedColumn,
  NULL_CELL,
  UNCHANGED_CELL,
} from "../../postgres/index.js";
import { misfitReason, misfitsIn } from "../model/extents.js";
import { Obstacle } from "./obstacle.js";

/** Columns are decoded one after another, over as many rows as stay in the processor's cache. */
const ROWS_AT_ONCE = 512;

export function isUnchanged({ places, columnCount }: Cells, row: number, column: number): boolean {
  return places[2 * (row * columnCount + column) + 1] === UNCHANGED_CELL;
}

export function sliceCells({ input, places, columnCount, rowCount }: Cells, first: number, most: number): Cells {
  return {
    input,
    places: places.subarray(2 * columnCount * first),
    columnCount,
    rowCount: Math.min(most, rowCount - first),
  };
}

export function selectCells(cells: Cells, rows: readonly number[]): Cells {
  const stride = cells.columnCount * 2;
  const places = new Int32Array(rows.length * stride);
  for (const [to, from] of rows.entries()) {
    for (let cell = 0; cell < stride; cell++) places[to * stride + cell] = cells.places[from * stride + cell]!;
  }
  return { ...cells, places, rowCount: rows.length };
}

/** `places` tells where in a row each column is, if they are not all of it. */
export function decodeCells(
  columns: readonly CopiedColumn[],
  cells: Cells,
  places?: readonly number[],
): DecodedColumn[] {
  const decoders = columns.map(
    ({ source, type, fixed }) =>
      new ColumnDecoder(source.type, type, { expectedRows: cells.rowCount, fixed, mayFail: !source.streamed }),
  );
  for (let first = 0; first < cells.rowCount; first += ROWS_AT_ONCE) {
    const block = sliceCells(cells, first, ROWS_AT_ONCE);
    for (const [at, decoder] of decoders.entries()) decoder.append(block, places?.[at] ?? at);
  }
  return decoders.map((decoder) => decoder.finish());
}

/** For values that are about to be stored: one that does not fit ends the replay, so that its column can move. */
export function requireFit(columns: readonly CopiedColumn[], decoded: readonly DecodedColumn[]): void {
  const extents = misfitsIn(columns, decoded);
  if (extents.length > 0) throw new Obstacle({ leaves: "all", reason: misfitReason(columns, extents), extents });
}

/** One row, with this text or NULL. */
export function decodeConstant(column: CopiedColumn, text: Buffer | undefined): DecodedColumn {
  return decodeCells([column], cellsOf([[text ?? NULL_CELL]], 1))[0]!;
}

export function constantColumn(column: CopiedColumn, text: Buffer, length: number): Column {
  return take(decodeConstant(column, text).column, new Int32Array(length));
}
