import { type Batch, type Column, columnOf, nullColumn, take, takeBatch, widen, wordsOf } from "../../columns/index.js";
import type { Field, Type } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import { AT, OP, OPS, SEQ } from "../../history/index.js";
import type { Stamp } from "./stamps.js";

/** An index into `OPS`. */
export const [COPIED, INSERTED, UPDATED, DELETED] = [0, 1, 2, 3];

/** Rows for a history. A field that they lack is NULL. */
export interface Changes {
  readonly rows: Batch;
  readonly ops: Int32Array;
  readonly stamps: readonly Stamp[];
}

const OP_NAMES = columnOf("string", OPS);

export function alike(rows: Batch, op: number, stamp: Stamp): Changes {
  return { rows, ops: new Int32Array(rows.length).fill(op), stamps: new Array<Stamp>(rows.length).fill(stamp) };
}

export function placesWhere(length: number, test: (row: number) => boolean): Int32Array {
  return new Int32Array(length).map((_, row) => row).filter(test);
}

export function takeChanges({ rows, ops, stamps }: Changes, places: Int32Array): Changes {
  return {
    rows: takeBatch(rows, places),
    ops: places.map((row) => ops[row]!),
    stamps: Array.from(places, (row) => stamps[row]!),
  };
}

export function longColumn(type: Type, stamps: readonly Stamp[], key: keyof Stamp): Column {
  const values = new Uint8Array(8 * stamps.length);
  const words = wordsOf(values);
  for (let row = 0; row < stamps.length; row++) {
    const value = stamps[row]![key];
    words[2 * row] = value | 0;
    words[2 * row + 1] = Math.floor(value / 2 ** 32);
  }
  return { type, length: stamps.length, nullCount: 0, validity: undefined, values, offsets: undefined, children: [] };
}

export function columnsOf({ rows, ops, stamps }: Changes, fields: readonly Field[]): Column[] {
  return fields.map(({ id, type }) => {
    if (id === OP.id) return take(OP_NAMES, ops);
    if (id === AT.id || id === SEQ.id) return longColumn(type, stamps, id === AT.id ? "atUs" : "seq");
    const column = rows.columns[rows.fields.findIndex((field) => field.id === id)];
    return column ? widen(column, type) : nullColumn(type, rows.length);
  });
}

export function batchOf(changes: Changes, fields: readonly Field[]): Batch {
  return { fields: fields.map(asOptional), columns: columnsOf(changes, fields), length: changes.rows.length };
}
