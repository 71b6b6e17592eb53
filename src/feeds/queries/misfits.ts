import { type CopiedRows, type Extent, uniteExtents } from "../../postgres/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import type { ResultShape } from "./result-shape.js";

/** For each of the query's columns, the room that the values need which its type does not hold. */
export type Misfits = readonly (Extent | undefined)[];

/** The rows have to be read again, as types that hold them. */
export class MisfitError extends Error {
  constructor(readonly misfits: Misfits) {
    super("A value does not fit its column's type.");
  }
}

export function misfitsIn({ columns }: CopiedRows): Misfits | undefined {
  return columns.some(({ misfits }) => misfits) ? columns.map(({ misfits }) => misfits) : undefined;
}

export function uniteMisfits(a: Misfits | undefined, b: Misfits | undefined): Misfits | undefined {
  return a && b ? b.map((extent, at) => (extent ? uniteExtents(a[at], extent) : a[at])) : (a ?? b);
}

/** Infinite times are not known by row, so with only `rowCount` of the rows being new, their count is an upper bound. */
export function tallyInfinities(shape: ResultShape, rows: CopiedRows, rowCount = rows.length): ColumnTally[] {
  return rows.columns.flatMap(({ clamped }, at) =>
    clamped > 0
      ? { column: shape.columns[at]!.source.name, rounded: 0, rejected: 0, clamped: Math.min(clamped, rowCount) }
      : [],
  );
}
