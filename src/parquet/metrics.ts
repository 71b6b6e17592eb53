import { isUtf8 } from "node:buffer";
import type { Statistics } from "hyparquet/src/types.js";
import { columnOf } from "../columns/index.js";
import { asDecimal, type FieldMetrics, type PrimitiveType } from "../format/index.js";
import { type Extreme, type Extremes, isFloating, mergeExtremes } from "./extremes.js";
import type { Placement } from "./layout.js";

/** What a manifest records of one primitive field. Bounds are in Iceberg's single-value serialization. */
export interface ColumnMetrics {
  readonly fieldId: number;
  readonly sizeBytes: number;
  /** NULLs and NaNs included. */
  readonly valueCount: number;
  readonly nullCount: number;
  readonly nanCount?: number;
  readonly lower?: Uint8Array;
  readonly upper?: Uint8Array;
}

/** The same of one leaf in one row group. */
export interface ChunkSummary {
  readonly placement: Placement;
  readonly sizeBytes: number;
  readonly valueCount: number;
  readonly nullCount: number;
  readonly nanCount: number;
  readonly extremes: Extremes | undefined;
}

/** The most characters of a string, or bytes of a binary value, in a bound. */
export interface BoundLengths {
  readonly manifest: number;
  readonly rowGroup: number;
}

export const SHORT_BOUNDS: BoundLengths = { manifest: 16, rowGroup: 64 };
export const FULL_BOUNDS: BoundLengths = { manifest: Number.POSITIVE_INFINITY, rowGroup: Number.POSITIVE_INFINITY };

/** Enough of a value to give either bound, and to tell that it goes on. */
export function keptBytes(lengths: BoundLengths): number {
  return 4 * lengths.rowGroup + 1;
}

function prefixOf(type: PrimitiveType, bytes: Uint8Array, length: number): Uint8Array | undefined {
  if (type !== "string") return type === "binary" ? bytes.subarray(0, length) : bytes;
  let end = 0;
  for (let characters = 0; end < bytes.length; end++) {
    if ((bytes[end]! & 0xc0) !== 0x80 && ++characters > length) break;
  }
  const prefix = bytes.subarray(0, end);
  return isUtf8(prefix) ? prefix : undefined;
}

/** A value above all that start with the prefix, and no longer than it, if there is one. */
function successorOf(type: PrimitiveType, prefix: Uint8Array): Uint8Array | undefined {
  const text = type === "string";
  const units = text ? Array.from(Buffer.from(prefix).toString(), (unit) => unit.codePointAt(0)!) : [...prefix];
  const last = units.findLastIndex((unit) => unit < (text ? 0x10ffff : 0xff));
  if (last < 0) return undefined;
  // Surrogates are not characters.
  const raised = [...units.slice(0, last), units[last] === 0xd7ff ? 0xe000 : units[last]! + 1];
  return text ? new TextEncoder().encode(String.fromCodePoint(...raised)) : Uint8Array.from(raised);
}

/** Bounds of strings or binary values in at most so many characters or bytes. Those of other types stay whole. */
export function shortenBounds(
  type: PrimitiveType,
  { lower, upper }: Pick<FieldMetrics, "lower" | "upper">,
  length: number,
): Pick<FieldMetrics, "lower" | "upper"> {
  const prefix = upper && prefixOf(type, upper, length);
  const isCut = prefix && prefix.length < upper.length;
  return { lower: lower && prefixOf(type, lower, length), upper: isCut ? successorOf(type, prefix) : prefix };
}

function boundsOf(type: PrimitiveType, extremes: Extremes | undefined, length: number): Partial<Extremes> {
  if (!extremes || Number.isNaN(extremes.min)) return {};
  const { min, max } = extremes;
  if (!(min instanceof Uint8Array && max instanceof Uint8Array)) return extremes;
  const { lower, upper } = shortenBounds(type, { lower: min, upper: max }, length);
  return { min: lower, max: upper };
}

export function rowGroupStatistics(chunk: ChunkSummary, lengths: BoundLengths): Statistics {
  const type = chunk.placement.field.type as PrimitiveType;
  const null_count = BigInt(chunk.nullCount);
  const { min, max } = boundsOf(type, chunk.extremes, lengths.rowGroup);
  if (min === undefined || max === undefined) return { null_count };
  const exact = (bound: Extreme, extreme: Extreme): boolean =>
    !(bound instanceof Uint8Array) || Buffer.compare(bound, extreme as Uint8Array) === 0;
  return {
    null_count,
    // Parquet asks that a bound of zero take in both zeros.
    min_value: isFloating(type) && min === 0 ? -0 : min,
    max_value: max === 0 ? 0 : max,
    is_min_value_exact: exact(min, chunk.extremes!.min),
    is_max_value_exact: exact(max, chunk.extremes!.max),
  };
}

function serialize(type: PrimitiveType, bound: Extreme): Uint8Array {
  if (bound instanceof Uint8Array) return bound.slice();
  const bytes = columnOf(type, [bound]).values.slice();
  if (!asDecimal(type)) return bytes;
  const unscaled = bound as bigint;
  const bitCount = (unscaled < 0n ? ~unscaled : unscaled).toString(2).length + 1;
  return bytes.slice(0, Math.ceil(bitCount / 8)).reverse();
}

/** Sums up one leaf's chunks. */
export function metricsOf(chunks: readonly ChunkSummary[], lengths: BoundLengths): ColumnMetrics {
  const { field, repetition } = chunks[0]!.placement;
  const type = field.type as PrimitiveType;
  const sum = (key: "sizeBytes" | "valueCount" | "nullCount" | "nanCount"): number =>
    chunks.reduce((total, chunk) => total + chunk[key], 0);
  // No predicate reaches into a list or map, so bounds there would only fatten manifests.
  const all = repetition > 0 ? [] : chunks.flatMap((chunk) => chunk.extremes ?? []);
  const { min, max } = boundsOf(type, all.length > 0 ? all.reduce(mergeExtremes) : undefined, lengths.manifest);
  return {
    fieldId: field.id,
    sizeBytes: sum("sizeBytes"),
    valueCount: sum("valueCount"),
    nullCount: sum("nullCount"),
    ...(isFloating(type) && { nanCount: sum("nanCount") }),
    ...(min !== undefined && { lower: serialize(type, min) }),
    ...(max !== undefined && { upper: serialize(type, max) }),
  };
}
