import { type Column, ColumnBuilder } from "../../columns/index.js";
import { type Type, typeName } from "../../format/index.js";
import type { SourceType } from "../shape.js";
import {
  CLAMPED,
  type Decoder,
  EXACT,
  type Input,
  malformed,
  NOT_A_NUMBER,
  type Outcome,
  ROUNDED,
  SEVERAL_DIMENSIONS,
  UNKNOWN_GEOMETRY,
} from "./decoder.js";
import { type Extent, numericExtent, TEXT_EXTENT, uniteExtents } from "./extent.js";
import { type BinaryFormat, binaryFormat } from "./from-binary.js";
import { textDecoder } from "./from-text.js";
import { OID } from "./type-mapping.js";

/** Rows that lie in one buffer: for each row and column, a start and a length, which is negative for no value. */
export interface Cells {
  readonly input: Input;
  readonly places: Int32Array;
  readonly columnCount: number;
  readonly rowCount: number;
}

/** A value that the column cannot hold, and has NULL for. */
export interface Reject {
  readonly row: number;
  /** Null if an expression failed, whose columns may be hidden ones. */
  readonly value: string | null;
  readonly reason: string;
}

/** Stands where an expression failed, until the row is decoded. No text of Postgres's begins with a zero byte. */
export function failureCell(failure: Omit<Reject, "row">): Buffer {
  return Buffer.from(`\0${JSON.stringify(failure)}`);
}

export function isFailureCell(bytes: Uint8Array, start: number, length: number): boolean {
  return length > 0 && bytes[start] === 0;
}

export interface DecodedColumn {
  readonly column: Column;
  readonly rounded: number;
  /** Infinite dates and times, which became the first or last instant of the years 1 to 9999. */
  readonly clamped: number;
  readonly rejects: readonly Reject[];
  /** What the rounded and rejected values need, unless the type is fixed. `fittedColumn` gives a type that has it. */
  readonly misfits?: Extent | undefined;
}

export interface DecoderOptions {
  readonly preferBinary?: boolean;
  readonly expectedRows?: number;
  /** The user chose the type, so the values that do not fit it are not measured. */
  readonly fixed?: boolean | undefined;
  /** The cells come from an expression, so any may be a `failureCell`. */
  readonly mayFail?: boolean;
}

/** Gathers one column from any number of `Cells`, and keeps count of the values that did not arrive as they were. */
export class ColumnDecoder {
  /** Set if the cells must be in Postgres's binary format, rather than text. */
  readonly binary: BinaryFormat | undefined;
  private readonly decode: Decoder;
  private readonly measure: ((text: string) => Extent) | undefined;
  private readonly mayFail: boolean;
  private out: ColumnBuilder;
  private misfits: Extent | undefined;
  private rounded = 0;
  private clamped = 0;
  private rejects: Reject[] = [];

  constructor(source: SourceType, type: Type, options: DecoderOptions = {}) {
    if (!options.fixed) this.measure = source.baseOid === OID.numeric ? numericExtent : () => TEXT_EXTENT;
    this.binary = options.preferBinary ? binaryFormat(source, type) : undefined;
    this.decode = this.binary?.decode ?? textDecoder(source, type);
    this.mayFail = options.mayFail === true;
    this.out = new ColumnBuilder(type, options.expectedRows);
  }

  append({ input, places, columnCount, rowCount }: Cells, column: number): void {
    const { out, decode, mayFail } = this;
    const width = this.binary?.width ?? 0;
    for (let at = 2 * column; at < 2 * columnCount * rowCount; at += 2 * columnCount) {
      const start = places[at]!;
      const length = places[at + 1]!;
      if (length < 0) {
        out.appendNull();
        continue;
      }
      if (mayFail && isFailureCell(input.bytes, start, length)) {
        this.rejects.push({ ...JSON.parse(input.bytes.toString("utf8", start + 1, start + length)), row: out.length });
        out.appendNull();
        continue;
      }
      if (width !== 0 && length !== width) throw malformed(typeName(out.type));
      const outcome = decode(input, start, start + length, out);
      if (outcome !== EXACT) this.note(outcome, input, start, start + length);
    }
  }

  /** The rows so far. To append more, `restart`. */
  finish(): DecodedColumn {
    const { out, rounded, clamped, rejects, misfits } = this;
    return { column: out.finish(), rounded, clamped, rejects, misfits };
  }

  /** Makes room for about as many rows again, which `inPlace` overwrite the finished ones. */
  restart(inPlace: boolean): void {
    const { type, length, values, offsets } = this.out.finish();
    [this.rounded, this.clamped, this.rejects, this.misfits] = [0, 0, [], undefined];
    if (inPlace) this.out.truncate(0);
    else this.out = new ColumnBuilder(type, Math.ceil(length * 1.05));
    if (offsets && typeof type === "string") this.out.reserve(Math.ceil(values.length * 1.05));
  }

  private note(outcome: Outcome, input: Input, start: number, end: number): void {
    if (outcome !== CLAMPED && this.measure)
      this.misfits = uniteExtents(this.misfits, this.measure(this.textOf(input, start, end)));
    if (outcome === ROUNDED) this.rounded++;
    else if (outcome === CLAMPED) this.clamped++;
    else {
      const value = this.textOf(input, start, end);
      this.rejects.push({ row: this.out.length, value, reason: reasonFor(outcome, typeName(this.out.type)) });
      this.out.appendNull();
    }
  }

  private textOf(input: Input, start: number, end: number): string {
    return this.binary?.print?.(input, start, end) ?? input.bytes.toString("utf8", start, end);
  }
}

function reasonFor(outcome: Outcome, type: string): string {
  if (outcome === UNKNOWN_GEOMETRY) return "a kind of geometry that Lake cannot write as WKT";
  if (outcome === SEVERAL_DIMENSIONS) return `${type} holds only one dimension`;
  return outcome === NOT_A_NUMBER ? `${type} holds only finite numbers` : `too large for ${type}`;
}
