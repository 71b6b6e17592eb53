import { type Column, ColumnBuilder, copyBytes, isNull, nullColumn, viewOf } from "../../../columns/index.js";
import type { Field } from "../../../format/index.js";
import { foldName } from "../../tables/types.js";
import { type CellColumn, type Cells, Flaw, NO_VALUE } from "./cells.js";
import type { Reader } from "./numbers.js";
import { isDateType, isNullMark, type Reading, readerOf } from "./readings.js";

export interface ColumnPlan {
  readonly name: string;
  /** Undefined for a column that is expected to have no value. */
  readonly reading: Reading | undefined;
}

/** A value or a column that the first rows gave no hint of. */
export class Surprise extends Error {}

function appendTexts(out: ColumnBuilder, { bytes, rowCount }: Cells, spans: Int32Array): void {
  let byteCount = 0;
  for (let at = 0; at < 2 * rowCount; at += 2) if (spans[at] !== NO_VALUE) byteCount += spans[at + 1]! - spans[at]!;
  let end = out.reserve(byteCount);
  const [source, target] = [viewOf(bytes), out.view];
  for (let at = 0; at < 2 * rowCount; at += 2) {
    const start = spans[at]!;
    if (start === NO_VALUE) out.appendNull();
    else {
      copyBytes(source, start, spans[at + 1]! - start, target, end);
      end += spans[at + 1]! - start;
      out.endValue(end);
    }
  }
}

function appendValues(out: ColumnBuilder, { bytes, rowCount }: Cells, spans: Int32Array, read: Reader): void {
  for (let at = 0; at < 2 * rowCount; at += 2) {
    const start = spans[at]!;
    const end = spans[at + 1]!;
    if (start !== NO_VALUE && read(bytes, start, end, out)) continue;
    if (start !== NO_VALUE && !isNullMark(bytes, start, end)) throw new Surprise();
    out.appendNull();
  }
}

/** Gathers cells into the columns of a plan. */
export class CellDecoder {
  rowCount = 0;
  private readonly readers: readonly (Reader | undefined)[];
  private readonly places: ReadonlyMap<string, number>;
  private builders: ColumnBuilder[];

  constructor(
    private readonly plan: readonly ColumnPlan[],
    private readonly targets: readonly Field[],
  ) {
    this.readers = plan.map(({ reading }) =>
      !reading ? () => false : reading.type === "string" ? undefined : readerOf(reading),
    );
    this.places = new Map(plan.map(({ name }, at) => [foldName(name), at]));
    this.builders = plan.map(({ reading }) => new ColumnBuilder(reading?.type ?? "boolean"));
  }

  get columnCount(): number {
    return this.plan.length;
  }

  append(cells: Cells): void {
    const present: (CellColumn | undefined)[] = [];
    for (const column of cells.columns) {
      const place = this.places.get(foldName(column.name));
      if (place === undefined) throw new Surprise();
      present[place] = column;
    }
    for (const [at, out] of this.builders.entries()) {
      const [column, read, { reading }] = [present[at], this.readers[at], this.plan[at]!];
      if (!column) for (let row = 0; row < cells.rowCount; row++) out.appendNull();
      else if (!read) appendTexts(out, cells, column.spans);
      else if (reading ? column.hasStrings && !reading.isAsked && !isDateType(reading.type) : hasValue(column, cells))
        throw new Surprise();
      else appendValues(out, cells, column.spans, read);
      if (this.targets[at]!.required) this.checkFilled(out.finish(), cells, this.targets[at]!);
    }
    this.rowCount += cells.rowCount;
  }

  /** Hands over the rows so far, and starts anew with room for as many. */
  finish(): Column[] {
    const { builders, rowCount } = this;
    const columns = builders.map((out, at) =>
      this.plan[at]!.reading ? out.finish() : nullColumn(this.targets[at]!.type, rowCount),
    );
    this.builders = builders.map(({ type }, at) => {
      const next = new ColumnBuilder(type, Math.ceil(rowCount * 1.05));
      if (type === "string") next.reserve(Math.ceil(columns[at]!.values.length * 1.05));
      return next;
    });
    this.rowCount = 0;
    return columns;
  }

  private checkFilled(column: Column, { lines }: Cells, { name }: Field): void {
    if (column.nullCount === 0) return;
    const row = lines.findIndex((_, at) => isNull(column, this.rowCount + at));
    throw new Flaw(lines[row]!, `has no value for ${name}, which the table requires`);
  }
}

function hasValue({ spans }: CellColumn, { rowCount }: Cells): boolean {
  for (let at = 0; at < 2 * rowCount; at += 2) if (spans[at] !== NO_VALUE) return true;
  return false;
}
