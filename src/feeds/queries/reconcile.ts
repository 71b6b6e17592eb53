import { setImmediate } from "node:timers/promises";
import { childController } from "../../base/index.js";
import { type Batch, type Column, sliceBatch, takeBatch } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import { type Connection, quoteName, subquery } from "../../postgres/index.js";
import type { TableEdit } from "../../writer/index.js";
import { DIGEST_BITS, type DigestedColumn, digestRows, digestSql } from "./digest.js";
import { type Merge, type Merged, mergeRows } from "./merge.js";
import { isWatermarkType, ticksOf } from "./watermark.js";

/** A range costs about 40 bytes on the wire each time, and all of its rows when it differs. */
const RANGE_ROWS = 250;
const MAX_RANGES = 32_768;
const MODULUS = 2 ** DIGEST_BITS;
/** Between so many rows, the process's other work gets a turn. */
const SLICE_ROWS = 8192;
/** Past so many late watermarks, as after a backfill, they are not told from the others in their ranges. */
const MAX_LATE_WATERMARKS = 2 ** 20;

function liveRows(edit: TableEdit): number {
  return edit.files().reduce((sum, file) => sum + file.liveRows, 0);
}

/**
 * Cuts the keys into ranges of about equally many of the table's rows. A whole number or a time keeps its order, so that
 * deleting the oldest rows touches few ranges. Any other key is ordered by its digest, on which no collation bears.
 */
class KeyRanges {
  private bounds = new Float64Array(0);

  constructor(
    private readonly fields: readonly Field[],
    private readonly columns: readonly DigestedColumn[],
  ) {}

  get count(): number {
    return this.bounds.length + 1;
  }

  /** For the number of a row's range. */
  get sql(): string {
    return `coalesce(width_bucket(${this.positionSql}::float8, '{${this.bounds.join()}}'::float8[]), 0)`;
  }

  async cut(edit: TableEdit): Promise<void> {
    const step = Math.max(RANGE_ROWS, Math.ceil(liveRows(edit) / MAX_RANGES));
    const bounds: number[] = [];
    let next = step;
    for (const file of edit.files())
      for await (const rows of edit.scan(file, this.fields)) {
        const picks: number[] = [];
        for (; next < rows.length; next += step) picks.push(next);
        next -= rows.length;
        bounds.push(...this.positions(takeBatch(rows, Int32Array.from(picks))));
      }
    this.bounds = Float64Array.from(bounds).sort();
  }

  /** The number of each row's range: how many bounds are at or below it, as in `width_bucket`. */
  of(rows: Batch): Float64Array {
    const { bounds } = this;
    return this.positions(rows).map((position) => {
      let [low, high] = [0, bounds.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        if (bounds[middle]! <= position) low = middle + 1;
        else high = middle;
      }
      return low;
    });
  }

  private get isOrdered(): boolean {
    return this.fields.length === 1 && isWatermarkType(this.fields[0]!.type);
  }

  /** An ordered key counts in the unit in which the lake stores it. */
  private get positionSql(): string {
    if (!this.isOrdered) return digestSql(this.columns);
    const { source, type } = this.columns[0]!;
    const name = quoteName(source.name);
    if (type === "int" || type === "long") return `${name}::int8`;
    return `(extract(epoch FROM ${name}) ${type === "date" ? "/ 86400" : "* 1e6"})`;
  }

  private positions({ fields, columns, length }: Batch): Float64Array {
    const key = this.fields.map(({ id }): Column => columns[fields.findIndex((field) => field.id === id)]!);
    return this.isOrdered ? Float64Array.from<number | bigint>(ticksOf(key[0]!), Number) : digestRows(key, length);
  }
}

async function sourceDigests(
  db: Connection,
  query: string,
  columns: readonly DigestedColumn[],
  ranges: KeyRanges,
): Promise<Float64Array> {
  // OFFSET keeps the planner from sorting the query's whole rows in order to group them.
  const rows = `SELECT ${ranges.sql} AS range, ${digestSql(columns)} AS digest FROM ${subquery(query)} OFFSET 0`;
  const sums = await db.unhurried<{ range: number; sum: string }>(
    `SELECT range, sum(digest) % ${MODULUS} AS sum FROM (${rows}) digests GROUP BY 1`,
    [],
  );
  const digests = new Float64Array(ranges.count);
  for (const { range, sum } of sums) digests[range] = Number(sum);
  return digests;
}

async function tableDigests(
  edit: TableEdit,
  fields: readonly Field[],
  ranges: KeyRanges,
  { signal, onProgress }: Merge,
): Promise<Float64Array> {
  const digests = new Float64Array(ranges.count);
  for (const file of edit.files())
    for await (const rows of edit.scan(file, fields))
      for (let start = 0; start < rows.length; start += SLICE_ROWS) {
        const slice = sliceBatch(rows, start, start + SLICE_ROWS);
        const rowDigests = digestRows(slice.columns, slice.length);
        for (const [row, range] of ranges.of(slice).entries())
          digests[range] = (digests[range]! + rowDigests[row]!) % MODULUS;
        onProgress();
        await setImmediate();
        signal.throwIfAborted();
      }
  return digests;
}

/** Appends what the table lacks at each watermark that the source has more often. Elsewhere, rows have only changed. */
async function appendLateRows(merge: Merge, condition: string, watermark: Field): Promise<Omit<Merged, "span">> {
  const late = new Set<number>();
  const digestsOf = ({ fields, columns, length }: Batch): Float64Array =>
    digestRows([columns[fields.findIndex(({ id }) => id === watermark.id)]!], length);
  const note = (rows: Batch): Batch => {
    if (late.size < MAX_LATE_WATERMARKS) for (const digest of digestsOf(rows)) late.add(digest);
    return sliceBatch(rows, 0, 0);
  };
  await mergeRows(merge, await merge.copyOfEdit(), condition, { by: [watermark], choose: note });
  if (late.size === 0) return { rowCount: 0, tallies: [] };
  const choose = (rows: Batch): Batch => {
    const digests = digestsOf(rows);
    const isLate = (row: number): boolean => late.size >= MAX_LATE_WATERMARKS || late.has(digests[row]!);
    return takeBatch(rows, Int32Array.from(digests.keys()).filter(isLate));
  };
  return mergeRows(merge, await merge.copyOfEdit(), condition, { choose });
}

/**
 * Makes the edit equal to the query's whole result or, without a key, gives it the rows that it has missed. Each side
 * adds up the digests of its own rows in each range, so only the sums cross the wire, and the rows of the ranges that
 * differ.
 */
export async function reconcile(merge: Merge): Promise<Omit<Merged, "span">> {
  const { db, shape, placement, edit } = merge;
  const appends = shape.key.length === 0;
  const key = appends ? [shape.watermark!.place] : shape.key;
  const mirrored = appends ? key : [...shape.columns.keys()].filter((at) => placement.targets[at]);
  // Once the watermark's column has been dropped in the lake, nothing there tells a late row.
  if (!key.every((at) => placement.targets[at])) return { rowCount: 0, tallies: [] };
  const fieldsAt = (places: readonly number[]): Field[] => places.map((at) => asOptional(placement.targets[at]!));
  const columnsAt = (places: readonly number[]): DigestedColumn[] =>
    places.map((at) => ({ source: shape.columns[at]!.source, type: placement.targets[at]!.type }));
  const ranges = new KeyRanges(fieldsAt(key), columnsAt(key));
  await ranges.cut(edit);
  const scanning = childController(merge.signal);
  const [theirs, ours] = await Promise.all([
    sourceDigests(db, shape.query, columnsAt(mirrored), ranges),
    tableDigests(edit, fieldsAt(mirrored), ranges, { ...merge, signal: scanning.signal }),
  ]).finally(() => scanning.abort());
  const differing = new Set([...ours.keys()].filter((at) => ours[at] !== theirs[at] && !(appends && theirs[at] === 0)));
  if (differing.size === 0) return { rowCount: 0, tallies: [] };

  const condition = `${ranges.sql} = ANY ('{${[...differing].join()}}'::int[])`;
  if (appends) return appendLateRows(merge, condition, fieldsAt(key)[0]!);
  const unseen = await merge.copyOfEdit();
  const { rowCount, tallies } = await mergeRows(merge, unseen, condition);
  const rowsBefore = liveRows(edit);
  for (const file of unseen.files())
    for await (const rows of unseen.scan(file, fieldsAt(key))) {
      const rowRanges = ranges.of(rows);
      edit.deleteAt(
        file.file.path,
        rows.positions.filter((_, row) => differing.has(rowRanges[row]!)),
      );
      merge.onProgress();
    }
  return { rowCount: rowCount + rowsBefore - liveRows(edit), tallies };
}
