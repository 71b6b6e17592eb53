import {
  asDecoded,
  type Cells,
  type Connection,
  cellAt,
  cellsOf,
  type Given,
  inputOf,
  NULL_CELL,
  RowChangeReader,
  type Shape,
  UNCHANGED_CELL,
  withValues,
  writeCell,
} from "../../postgres/index.js";
import { type Computation, neededFor } from "../options/computations.js";
import { maskOf } from "../options/hiding.js";
import type { TableOptions } from "../options/options.js";
import { FRAME_HEADER_BYTES, forEachFrame, type LoadedRows } from "./change-log.js";
import { computeCells } from "./computed-cells.js";
import { Obstacle } from "./obstacle.js";
import type { RowBinding } from "./row-binding.js";
import { withUnsentValues } from "./unsent-values.js";

/** A message's kind and its relation's oid. */
const MESSAGE_HEADER_BYTES = 5;

export interface ComputingTerms {
  readonly shape: Shape;
  /** Of the rows as they are, with whatever has been computed so far. */
  readonly binding: RowBinding;
  readonly options: TableOptions;
  /** The lake may lack the row that an update replaces, and then has no result to keep. */
  readonly mayLackRows: boolean;
  readonly maskKey: string | undefined;
}

/** Some columns of each new row, and of each old one if asked. */
interface Versions {
  readonly given: Given;
  readonly count: number;
  /** For each change, where its old row ends and its new one begins. */
  readonly between: Int32Array;
}

function bytesOf({ frames }: LoadedRows): Buffer {
  return Buffer.from(frames.buffer, frames.byteOffset, frames.length);
}

function versionsOf(rows: LoadedRows, { attnums }: RowBinding, wanted: readonly number[], withOld: boolean): Versions {
  const input = inputOf(bytesOf(rows));
  const reader = new RowChangeReader(input.bytes, attnums.length);
  const columns = wanted.map((attnum) => ({
    attnum,
    from: 2 * attnums.indexOf(attnum),
    places: new Int32Array(rows.count * (withOld ? 4 : 2)),
  }));
  const between = new Int32Array(rows.count);
  let [change, count] = [0, 0];
  const gather = (cells: Int32Array): void => {
    for (const { from, places } of columns) {
      places[2 * count] = cells[from]!;
      places[2 * count + 1] = cells[from + 1]!;
    }
    count++;
  };
  forEachFrame(rows.frames, (start, end) => {
    reader.read(start, end);
    between[change++] = reader.between;
    if (withOld && reader.hasOld) gather(reader.oldCells);
    if (reader.hasNew) gather(reader.newCells);
  });
  const given = new Map(
    columns.map(({ attnum, places }) => [attnum, { input, places, columnCount: 1, rowCount: count }]),
  );
  return { given, count, between };
}

/**
 * An update that sends none of an expression's columns leaves its result as it was. One that sends only some of them can
 * come only without REPLICA IDENTITY FULL, and the others are then read from the source.
 */
async function withUnsentInputs(
  db: Connection,
  rows: LoadedRows,
  computations: readonly Computation[],
  { given, count }: Versions,
  { shape, binding, options, mayLackRows, maskKey }: ComputingTerms,
): Promise<Given> {
  if (![...given.values()].some(({ places }) => places.includes(UNCHANGED_CELL))) return given;
  const inputs = computations.map(({ attnum }) => neededFor([attnum], computations).inputs);
  const lacks = (row: number): boolean =>
    inputs.some((attnums) => {
      const unsent = attnums.filter((attnum) => given.get(attnum)?.places[2 * row + 1] === UNCHANGED_CELL).length;
      return unsent > 0 && (mayLackRows || unsent < attnums.length);
    });
  const lacking = [...Array(count).keys()].filter(lacks);
  if (lacking.length === 0) return given;

  const key = binding.key ?? [];
  const all = new Map([...versionsOf(rows, binding, key, false).given, ...given]);
  const columns = shape.columns.flatMap((column) => {
    const [cells, mask] = [all.get(column.attnum), rows.screened ? maskOf(shape, column, options) : undefined];
    return cells ? [{ source: asDecoded(column, true), type: "string", cells, ...(mask && { mask }) }] : [];
  });
  const xids = new Set<number>();
  forEachFrame(rows.frames, (_start, _end, xid) => xids.add(xid));
  const sent = lacking.map((row) => columns.map(({ cells }) => cellAt(cells, row, 0)));
  const unsent = { shape, leaf: rows.relation.oid, columns, key, xids, maskKey };
  const found = await withUnsentValues(db, unsent, cellsOf(sent, columns.length));
  for (const [at, { source, cells }] of columns.entries())
    all.set(source.attnum, withValues(cells, new Map(lacking.map((row, index) => [row, cellAt(found, index, at)]))));
  return all;
}

/** The frames with further values at the end of each row. Old rows that were not computed get NULLs. */
function extended(rows: LoadedRows, { between }: Versions, results: readonly Cells[], withOld: boolean): Buffer {
  const bytes = bytesOf(rows);
  const extraBytes = results.reduce((sum, { input }) => sum + input.bytes.length + 10 * rows.count, 0);
  const out = Buffer.allocUnsafe(bytes.length + extraBytes);
  let [at, change, version] = [0, 0, 0];
  /** Copies up to the end of the row that begins at `row`. */
  const copyRow = (from: number, row: number, end: number, isComputed: boolean): void => {
    const countAt = at + row - from + 1;
    at += bytes.copy(out, at, from, end);
    out.writeUInt16BE(out.readUInt16BE(countAt) + results.length, countAt);
    for (const { input, places } of results) {
      const length = isComputed ? places[2 * version + 1]! : NULL_CELL;
      at = writeCell(out, at, input.bytes, places[2 * version]!, length);
    }
    if (isComputed) version++;
  };
  forEachFrame(rows.frames, (start, end) => {
    const [frameAt, first, second] = [at, start + MESSAGE_HEADER_BYTES, between[change++]!];
    const hasOld = second > first;
    if (hasOld) copyRow(start - FRAME_HEADER_BYTES, first, second, withOld);
    if (second < end) copyRow(hasOld ? second : start - FRAME_HEADER_BYTES, second, end, true);
    out.writeUInt32LE(at - frameAt - FRAME_HEADER_BYTES, frameAt);
  });
  return out.subarray(0, at);
}

/** Gives each row the values of the wanted columns, computed from what it had in its transaction. */
export async function withComputed(
  db: Connection,
  rows: LoadedRows,
  wanted: readonly number[],
  known: readonly Computation[],
  terms: ComputingTerms,
): Promise<LoadedRows> {
  const { binding, options } = terms;
  const { computations, inputs } = neededFor(wanted, known);
  if (inputs.some((attnum) => !binding.attnums.includes(attnum)))
    throw new Obstacle({ leaves: "all", reason: "its changes came without what a computed column needs" });
  // Without a key, the whole old row tells which one is meant.
  const withOld = binding.hasOldRows && (!binding.key?.length || options.where !== undefined);
  const versions = versionsOf(rows, binding, inputs, withOld);
  const given = await withUnsentInputs(db, rows, computations, versions, terms);
  const all = await computeCells(db, terms.shape.oid, computations, given, versions.count);
  const results = wanted.flatMap((attnum) => all.get(attnum) ?? []);
  const frames = extended(rows, versions, results, withOld);
  return { ...rows, frames, computed: [...(rows.computed ?? []), ...wanted] };
}
