import { asDecimal, type PrimitiveType } from "../../format/index.js";
import { sqlType } from "../engine/duck-types.js";

const INTEGER = /^U?(TINYINT|SMALLINT|INTEGER|BIGINT)$/;
const INSTANT = "TIMESTAMP WITH TIME ZONE";

/** By DuckDB's type for the table's column: its types for a file's column from which a cast is exact, or fails. */
const CASTS = new Map<string, RegExp>([
  ["INTEGER", INTEGER],
  ["BIGINT", INTEGER],
  ["DOUBLE", /^FLOAT$/],
  ["TIME", /^TIME WITH TIME ZONE$/],
  ["TIMESTAMP", /^(DATE|TIMESTAMP_NS)$/],
  ["TIMESTAMP_NS", /^(DATE|TIMESTAMP)$/],
  ["TIMESTAMPTZ", new RegExp(`^${INSTANT}$`)],
  ["VARCHAR", /^JSON$/],
  ["UUID", /^BLOB$/],
  ["BLOB", /^(UUID$|GEOMETRY)/],
]);

/** A primitive column of a file. */
export interface StoredType {
  /** Parquet's physical type. */
  readonly physical: string | undefined;
  /** The type that DuckDB reads it as. */
  readonly type: string;
}

/** Whether a plain cast gives the values as the table's type. */
export function casts(held: StoredType, type: PrimitiveType): boolean {
  if (held.type === '"NULL"') return true;
  // DuckDB cuts these to microseconds as it reads them.
  if (type === "timestamptz_ns" || (type === "timestamp_ns" && held.physical === "INT96")) return false;
  const decimal = asDecimal(type);
  if (decimal) return asDecimal(held.type.toLowerCase())?.scale === decimal.scale;
  return held.type === sqlType(type) || (CASTS.get(sqlType(type))?.test(held.type) ?? false);
}

/**
 * The value as the table's type, where a cast would change it: one between text and bytes deals in escapes, and one
 * between times goes by the session's zone. Undefined where DuckDB cannot give it exactly.
 */
export function converted(value: string, held: StoredType, type: PrimitiveType): string | undefined {
  if (type === "string" && held.type === "BLOB") return `decode(${value})`;
  if (type === "binary" && /^(VARCHAR|JSON)$/.test(held.type)) return `encode(CAST(${value} AS VARCHAR))`;
  if (type === "timestamptz" && /^TIMESTAMP(_NS)?$/.test(held.type))
    return `make_timestamptz(epoch_us(CAST(${value} AS TIMESTAMP)))`;
  if (type === "timestamp" && held.type === INSTANT) return `make_timestamp(epoch_us(${value}))`;
  return undefined;
}
