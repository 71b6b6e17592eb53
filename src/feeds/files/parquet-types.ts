import type { SchemaElement } from "hyparquet";
import { type Column, columnOf, formatValue, isNull, valuesOf, viewOf } from "../../columns/index.js";
import { asBuffer, decimalType, type PrimitiveType } from "../../format/index.js";
import { MAX_PRECISION } from "../tables/types.js";

const NANOS_PER_DAY = 86_400_000_000_000n;
const JULIAN_DAY_OF_EPOCH = 2_440_588;
const DECIMAL_BYTES = 16;

/** One way from the stored values of a Parquet type that Iceberg lacks, to a type that it has. */
export interface Conversion {
  readonly type: PrimitiveType;
  /** Why the conversions before it would not do. */
  readonly because?: string;
  /** Undefined if the type does not hold all of them. */
  apply(stored: Column): Column | undefined;
}

function ofBytes(type: PrimitiveType, convert: (bytes: Buffer) => number | bigint | string): Conversion {
  const apply = (stored: Column): Column =>
    columnOf(
      type,
      valuesOf(stored).map((bytes) => (bytes === null ? null : convert(asBuffer(bytes as Uint8Array)))),
    );
  return { type, apply };
}

function halfFloat(bytes: Buffer): number {
  const bits = bytes.readUInt16LE();
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 0x1f, bits & 0x3ff];
  if (exponent === 0x1f) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? (0x400 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

function isoDuration(bytes: Buffer): string {
  return `P${bytes.readUInt32LE(0)}M${bytes.readUInt32LE(4)}DT${bytes.readUInt32LE(8) / 1000}S`;
}

function wideDecimal(precision: number, scale: number): Conversion {
  const type = decimalType(precision, scale);
  const digits = (bytes: Buffer): bigint => BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString("hex")}`));
  return precision <= MAX_PRECISION
    ? ofBytes(type, digits)
    : ofBytes("string", (bytes) => formatValue(type, digits(bytes)));
}

function nanosOf({ type, values }: Column): (row: number) => bigint {
  const view = viewOf(values);
  if (type === "long") return (row) => view.getBigInt64(8 * row, true);
  return (row) =>
    BigInt(view.getInt32(12 * row + 8, true) - JULIAN_DAY_OF_EPOCH) * NANOS_PER_DAY + view.getBigInt64(12 * row, true);
}

function asMicros(type: PrimitiveType): Conversion {
  const apply = (stored: Column): Column | undefined => {
    const [nanosAt, micros] = [nanosOf(stored), new BigInt64Array(stored.length)];
    for (let row = 0; row < stored.length; row++) {
      const nanos = isNull(stored, row) ? 0n : nanosAt(row);
      if (nanos % 1000n !== 0n) return undefined;
      // This wraps around for the last years of INT96, and so undoes the overflow with which Spark writes them.
      micros[row] = nanos / 1000n;
    }
    return { ...stored, type, values: new Uint8Array(micros.buffer) };
  };
  return { type, apply };
}

function nanosAsText(print: (nanos: bigint) => string): Conversion {
  const apply = (stored: Column): Column => {
    const nanosAt = nanosOf(stored);
    const texts = Array.from({ length: stored.length }, (_, row) => (isNull(stored, row) ? null : print(nanosAt(row))));
    return columnOf("string", texts);
  };
  return { type: "string", apply };
}

function instants(type: "timestamp" | "timestamptz"): Conversion[] {
  const text = nanosAsText((nanos) => formatValue(`${type}_ns`, nanos));
  return [asMicros(type), { ...text, because: "it has nanoseconds, and a timestamp keeps only microseconds" }];
}

const UNSIGNED: readonly Conversion[] = [
  {
    type: "long",
    apply: (stored) => (stored.values.some((byte, at) => at % 8 === 7 && byte >= 0x80) ? undefined : stored),
  },
  {
    type: decimalType(20, 0),
    because: "it has values beyond a long",
    apply: (stored) =>
      columnOf(
        decimalType(20, 0),
        valuesOf(stored).map((value) => (value === null ? null : BigInt.asUintN(64, value as bigint))),
      ),
  },
];

/** In order of preference, and the last holds every value. None for a type that Iceberg has. */
export function conversionsOf(element: SchemaElement): readonly Conversion[] {
  const { type, type_length = 0, logical_type: logical, converted_type: converted } = element;
  if (type === "INT96") return instants("timestamptz");
  if (logical?.type === "TIMESTAMP" && logical.unit === "NANOS")
    return instants(logical.isAdjustedToUTC ? "timestamptz" : "timestamp");
  if (logical?.type === "TIME" && logical.unit === "NANOS")
    return [nanosAsText((nanos) => formatValue("timestamp_ns", nanos).slice("1970-01-01 ".length))];
  if (logical?.type === "FLOAT16") return [ofBytes("float", halfFloat)];
  if (converted === "INTERVAL") return [ofBytes("string", isoDuration)];
  if (type === "INT64" && (logical?.type === "INTEGER" ? !logical.isSigned : converted === "UINT_64")) return UNSIGNED;
  const { precision = 0, scale = 0 } = logical?.type === "DECIMAL" ? logical : converted === "DECIMAL" ? element : {};
  return precision > MAX_PRECISION || (precision > 0 && type_length > DECIMAL_BYTES)
    ? [wideDecimal(precision, scale)]
    : [];
}
