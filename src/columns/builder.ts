import type { Type } from "../format/index.js";
import { type Column, childTypes, isNull, widthOf } from "./column.js";

/** Below this, a loop beats the cost of making a view for `set`. */
const SHORT_COPY_BYTES = 48;

/** Grows a column one value at a time, without an object for any value. */
export class ColumnBuilder {
  readonly width: number;
  readonly children: readonly ColumnBuilder[];
  length = 0;
  /** Both are replaced when the column grows: read them after `slot` or `reserve`, never before. */
  bytes: Uint8Array;
  view: DataView;
  private capacity: number;
  private nullCount = 0;
  private validity: Uint8Array;
  private offsets: Int32Array | undefined;

  constructor(
    readonly type: Type,
    expectedRows = 64,
  ) {
    this.width = widthOf(type);
    this.children = childTypes(type).map((child) => new ColumnBuilder(child, expectedRows));
    this.capacity = Math.max(8, expectedRows);
    const nested = typeof type !== "string";
    this.bytes = new Uint8Array(nested ? 0 : this.capacity * (this.width || 8));
    this.view = new DataView(this.bytes.buffer);
    this.validity = new Uint8Array((this.capacity + 7) >> 3).fill(0xff);
    this.offsets = this.width > 0 || (nested && type.type === "struct") ? undefined : new Int32Array(this.capacity + 1);
  }

  /** Adds a zeroed fixed-width value, and returns where in `bytes` to write it. */
  slot(): number {
    if (this.length === this.capacity) this.grow();
    return this.length++ * this.width;
  }

  /** Makes room for a string or binary value, and returns where in `bytes` it starts. `endValue` then adds it. */
  reserve(byteCount: number): number {
    const start = this.offsets![this.length]!;
    if (start + byteCount > this.bytes.length) this.resizeBytes(Math.max(start + byteCount, this.bytes.length * 2));
    return start;
  }

  /** Adds the value that ends at this offset: of `bytes` for a string or binary, of the children for a list or map. */
  endValue(end: number): void {
    if (this.length === this.capacity) this.grow();
    this.offsets![++this.length] = end;
  }

  /** Adds a value from its bytes, as the column stores them. */
  appendBytes(source: Uint8Array, start: number, end: number): void {
    let at = this.width > 0 ? this.slot() : this.reserve(end - start);
    if (this.width === 0) this.endValue(at + end - start);
    const bytes = this.bytes;
    if (end - start > SHORT_COPY_BYTES)
      bytes.set(new Uint8Array(source.buffer, source.byteOffset + start, end - start), at);
    else for (let i = start; i < end; i++) bytes[at++] = source[i]!;
  }

  appendNull(): void {
    const row = this.length;
    if (this.offsets) this.endValue(this.offsets[row]!);
    else {
      this.slot();
      for (const child of this.children) child.appendNull();
    }
    this.validity[row >> 3]! &= ~(1 << (row & 7));
    this.nullCount++;
  }

  /** Copies one row of a column of the same type. */
  appendFrom(column: Column, row: number): void {
    if (isNull(column, row)) this.appendNull();
    else if (this.width > 0) this.appendBytes(column.values, row * this.width, (row + 1) * this.width);
    else if (typeof this.type === "string")
      this.appendBytes(column.values, column.offsets![row]!, column.offsets![row + 1]!);
    else {
      const [start, end] = column.offsets ? [column.offsets[row]!, column.offsets[row + 1]!] : [row, row + 1];
      for (const [index, child] of this.children.entries()) {
        for (let item = start; item < end; item++) child.appendFrom(column.children[index]!, item);
      }
      if (this.offsets) this.endValue(this.children[0]!.length);
      else this.slot();
    }
  }

  /** Forgets the rows from `length` on, as when a list's later element turns out not to fit. */
  truncate(length: number): void {
    for (let row = length; row < this.length && this.nullCount > 0; row++) {
      if ((this.validity[row >> 3]! & (1 << (row & 7))) === 0) this.nullCount--;
      this.validity[row >> 3]! |= 1 << (row & 7);
    }
    this.bytes.fill(0, length * this.width, this.length * this.width);
    for (const child of this.children) child.truncate(this.offsets ? this.offsets[length]! : length);
    this.length = length;
  }

  /** The rows so far. The column shares the builder's memory, so it holds only until the next `truncate`. */
  finish(): Column {
    const { type, length, nullCount, offsets } = this;
    const byteCount = typeof type !== "string" ? 0 : offsets ? offsets[length]! : length * this.width;
    return {
      type,
      length,
      nullCount,
      validity: nullCount > 0 ? this.validity.subarray(0, (length + 7) >> 3) : undefined,
      values: this.bytes.subarray(0, byteCount),
      offsets: offsets?.subarray(0, length + 1),
      children: this.children.map((child) => child.finish()),
    };
  }

  private grow(): void {
    this.capacity *= 2;
    const validity = new Uint8Array((this.capacity + 7) >> 3).fill(0xff);
    validity.set(this.validity);
    this.validity = validity;
    if (this.offsets) {
      const offsets = new Int32Array(this.capacity + 1);
      offsets.set(this.offsets);
      this.offsets = offsets;
    }
    if (this.width > 0) this.resizeBytes(this.capacity * this.width);
  }

  private resizeBytes(byteCount: number): void {
    const bytes = new Uint8Array(byteCount);
    bytes.set(this.bytes);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}
