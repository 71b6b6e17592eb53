import type { SchemaElement } from "hyparquet";
import { LakeError } from "../base/index.js";
import { type Column, nullColumn, viewOf, widen, widthOf, wordsOf } from "../columns/index.js";
import { decimalType, type PrimitiveType } from "../format/index.js";
import { check } from "./damage.js";

const DECIMAL_BYTES = 16;

const PHYSICAL_TYPES = new Map<string | undefined, PrimitiveType>([
  ["BOOLEAN", "boolean"],
  ["INT32", "int"],
  ["INT64", "long"],
  ["INT96", "fixed[12]"],
  ["FLOAT", "float"],
  ["DOUBLE", "double"],
  ["BYTE_ARRAY", "binary"],
]);

/** Types whose values need no conversion from the physical type. */
const RELABELLED = new Map(Object.entries({ date: "int", string: "binary", uuid: "fixed[16]" }));

/** The type of column that holds an element's values as the file does. */
export function physicalType({ type, type_length = 0 }: SchemaElement): PrimitiveType {
  const physical =
    type === "FIXED_LEN_BYTE_ARRAY" && type_length > 0 ? `fixed[${type_length}]` : PHYSICAL_TYPES.get(type);
  check(physical, "its type is unknown");
  return physical;
}

export function denseColumn(type: PrimitiveType, length: number, values: Uint8Array, offsets?: Int32Array): Column {
  return { type, length, nullCount: 0, validity: undefined, values, offsets, children: [] };
}

/** Only decimals are stored otherwise than they are held. Their bounds must have been checked against the precision. */
export function toPhysical(column: Column, element: SchemaElement): Column {
  if (element.converted_type !== "DECIMAL") return column;
  const type = physicalType(element);
  const width = widthOf(type);
  const { length, values } = column;
  const words = wordsOf(values);
  const stored = new Uint8Array(length * width);
  const target = viewOf(stored);
  const littleEndian = element.type !== "FIXED_LEN_BYTE_ARRAY";
  for (let row = 0; row < length; row++) {
    let byte = 0;
    for (; byte + 4 <= width; byte += 4) {
      const at = row * width + (littleEndian ? byte : width - 4 - byte);
      target.setInt32(at, words[4 * row + (byte >> 2)]!, littleEndian);
    }
    for (; byte < width; byte++) stored[(row + 1) * width - 1 - byte] = values[row * DECIMAL_BYTES + byte]!;
  }
  return denseColumn(type, length, stored);
}

function integersToDecimals({ type, length, values }: Column): Uint8Array {
  const source = wordsOf(values);
  const stride = type === "int" ? 1 : 2;
  const target = new Int32Array(length * 4);
  for (let row = 0; row < length; row++) {
    const sign = source[(row + 1) * stride - 1]! >> 31;
    for (let word = 0; word < 4; word++) target[4 * row + word] = word < stride ? source[row * stride + word]! : sign;
  }
  return new Uint8Array(target.buffer);
}

function bytesToDecimals({ type, length, values, offsets }: Column): Uint8Array {
  const width = widthOf(type);
  const target = new Uint8Array(length * DECIMAL_BYTES);
  for (let row = 0; row < length; row++) {
    const start = offsets ? offsets[row]! : row * width;
    const end = offsets ? offsets[row + 1]! : start + width;
    check(end > start && end - start <= DECIMAL_BYTES, "a decimal is not of 1 to 16 bytes");
    const sign = values[start]! < 0x80 ? 0 : 0xff;
    for (let byte = 0; byte < DECIMAL_BYTES; byte++) {
      target[row * DECIMAL_BYTES + byte] = byte < end - start ? values[end - 1 - byte]! : sign;
    }
  }
  return target;
}

const NANOSECONDS = { DAYS: 86_400_000_000_000n, MILLIS: 1_000_000n, MICROS: 1000n, NANOS: 1n };
const JULIAN_DAY_OF_EPOCH = 2_440_588n;

export function timeUnit({ type, logical_type, converted_type }: SchemaElement): keyof typeof NANOSECONDS | undefined {
  if (type === "INT96") return "NANOS";
  if (logical_type?.type === "TIME" || logical_type?.type === "TIMESTAMP") return logical_type.unit;
  if (logical_type?.type === "DATE" || converted_type === "DATE") return "DAYS";
  if (converted_type?.startsWith("TIME")) return converted_type.endsWith("MILLIS") ? "MILLIS" : "MICROS";
  return undefined;
}

/** Other units occur only in imported files and promoted columns, so this path can afford a BigInt a value. */
function rescale(column: Column, fromNanoseconds: bigint, toNanoseconds: bigint): Uint8Array {
  const view = viewOf(column.values);
  const ticksAt = (row: number): bigint => {
    if (column.type === "int") return BigInt(view.getInt32(4 * row, true));
    if (column.type === "long") return view.getBigInt64(8 * row, true);
    const days = BigInt(view.getInt32(12 * row + 8, true)) - JULIAN_DAY_OF_EPOCH;
    return days * NANOSECONDS.DAYS + view.getBigInt64(12 * row, true);
  };
  const scaled = new BigInt64Array(column.length);
  for (let row = 0; row < column.length; row++) {
    const nanoseconds = ticksAt(row) * fromNanoseconds;
    // As in Arrow and DuckDB, INT96 is cut toward its day's start, and a count of ticks toward the epoch.
    const floors = nanoseconds < 0n && column.type !== "long";
    const ticks = (floors ? nanoseconds - toNanoseconds + 1n : nanoseconds) / toNanoseconds;
    scaled[row] = ticks;
    if (scaled[row] !== ticks) throw new LakeError("invalid", "a timestamp is beyond the range of its type");
  }
  return new Uint8Array(scaled.buffer);
}

export function isUnsigned({ logical_type, converted_type }: SchemaElement): boolean {
  return logical_type?.type === "INTEGER" ? !logical_type.isSigned : (converted_type?.startsWith("UINT") ?? false);
}

function fromUnsigned(column: Column, type: PrimitiveType): Column {
  const wide = widen(column, type);
  const words = wordsOf(wide.values);
  const stride = widthOf(type) / 4;
  for (let top = stride - 1; top < words.length; top += stride) {
    if (column.type !== type) words[top] = 0;
    else if (words[top]! < 0) throw new LakeError("invalid", `an unsigned value is too large for type ${type}`);
  }
  return wide;
}

export function decimalOf({
  logical_type,
  converted_type,
  precision,
  scale,
}: SchemaElement): PrimitiveType | undefined {
  if (logical_type?.type === "DECIMAL") return decimalType(logical_type.precision, logical_type.scale);
  return converted_type === "DECIMAL" ? decimalType(precision ?? 0, scale ?? 0) : undefined;
}

/** Stored values as the table's type, which may have been promoted since they were written. */
export function fromPhysical(column: Column, element: SchemaElement, type: PrimitiveType): Column {
  if (element.logical_type?.type === "NULL") return nullColumn(type, column.length);
  const decimal = decimalOf(element);
  if (decimal) {
    const values =
      column.type === "int" || column.type === "long" ? integersToDecimals(column) : bytesToDecimals(column);
    return widen(denseColumn(decimal, column.length, values), type);
  }
  const unit = timeUnit(element);
  if (unit && type.startsWith("time")) {
    const wanted = type.endsWith("_ns") ? "NANOS" : "MICROS";
    if (unit === wanted && column.type === "long") return { ...column, type };
    return denseColumn(type, column.length, rescale(column, NANOSECONDS[unit], NANOSECONDS[wanted]));
  }
  if (isUnsigned(element)) return fromUnsigned(column, type);
  const storedAs = type.startsWith("time") ? "long" : RELABELLED.get(type);
  return column.type === storedAs ? { ...column, type } : widen(column, type);
}
