import { type Column, ColumnBuilder, isNull } from "../../columns/index.js";
import {
  type Connection,
  type CopiedRows,
  copyRows,
  filterFailure,
  type Leaf,
  type RowChoice,
} from "../../postgres/index.js";
import { constantColumn } from "../apply/cells.js";
import { isLakeColumn, lakeValue } from "../options/lake-columns.js";
import type { MirroredColumn } from "../options/layout.js";
import { type Mask, masked } from "../options/options.js";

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

/** Postgres quotes the value that a condition fails on, which may be a hidden one, or of a row that is left out. */
async function* quotingNoValue(rows: AsyncIterable<CopiedRows>, { condition }: RowChoice): AsyncIterable<CopiedRows> {
  try {
    yield* rows;
  } catch (error) {
    throw (condition && filterFailure(error)) || error;
  }
}

/** Reads a leaf's rows as the lake is to have them: masked, and with Lake's own columns. */
export async function* sourceRows(
  db: Connection,
  leaf: Leaf,
  columns: readonly MirroredColumn[],
  choice: RowChoice,
  maskKey: string | undefined,
): AsyncIterable<CopiedRows> {
  const read = columns.filter(({ source }) => !isLakeColumn(source));
  for await (const { columns: decoded, length, release } of quotingNoValue(copyRows(db, leaf, read, choice), choice)) {
    const shaped = columns.map((column) => {
      const values = decoded[read.indexOf(column)];
      if (!values)
        return {
          column: constantColumn(column, lakeValue(column.source.attnum), length),
          rounded: 0,
          clamped: 0,
          rejects: [],
        };
      return column.mask ? { ...values, column: maskedColumn(values.column, column.mask, maskKey) } : values;
    });
    yield { columns: shaped, length, release };
  }
}
