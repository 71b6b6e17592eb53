import { hash } from "node:crypto";
import { type Column, copyBytes, isNull, viewOf, widthOf } from "../../columns/index.js";
import { asDecimal, isList, type Type } from "../../format/index.js";
import { OID, printed, quoteName, type SourceType } from "../../postgres/index.js";

/*
 * A row's digest, which Postgres and Lake each work out from their own copy: the start of the SHA-256 of the row in
 * Postgres's binary format, with each value in its widest type. Where the two spell a value differently, as with a
 * geometry, equal rows have different digests and are only read again. Different rows never share a spelling.
 */

/** As many as a double holds, with one to spare for adding two. */
export const DIGEST_BITS = 52;
const HEX_DIGITS = DIGEST_BITS / 4;
/** Postgres counts from the year 2000. */
const EPOCH_DAYS = 10_957;
const EPOCH_MICROS = BigInt(EPOCH_DAYS) * 86_400_000_000n;
const WIDEST: Readonly<Record<string, keyof typeof OID>> = {
  boolean: "bool",
  int: "int8",
  long: "int8",
  float: "float8",
  double: "float8",
  date: "date",
  timestamp: "timestamp",
  timestamptz: "timestamptz",
  uuid: "uuid",
  binary: "bytea",
};

function wireType(type: Type): keyof typeof OID {
  return typeof type === "string" ? (WIDEST[type] ?? "text") : "bytea";
}

function valueSql(value: string, source: SourceType, type: Type): string {
  if (isList(type)) {
    const items = `SELECT unnest(${value}${source.array ? "" : "::float4[]"}) AS item`;
    const records = `string_agg(record_send(ROW(${valueSql("item", source, type.element)})), '')`;
    const severalDimensions = source.array ? `WHEN array_ndims(${value}) > 1 THEN 'x'` : "";
    return `CASE ${severalDimensions} WHEN num_nulls(${value}) = 0 THEN (SELECT coalesce(${records}, '') FROM (${items}) items) END`;
  }
  const wire = wireType(type);
  const decimal = asDecimal(type);
  // A value with more digits than the lake keeps still has a fraction, and so differs.
  if (decimal) return `trim_scale(${value} * 1e${decimal.scale})::text`;
  if (wire === "text") return printed(value);
  if (wire !== "date" && !wire.startsWith("timestamp")) return `${value}::${wire}`;
  const last = wire === "date" ? "9999-12-31" : "9999-12-31 23:59:59.999999";
  return `CASE ${value}::${wire} WHEN 'infinity' THEN '${last}' WHEN '-infinity' THEN '0001-01-01' ELSE ${value}::${wire} END`;
}

export interface DigestedColumn {
  readonly source: { readonly name: string; readonly type: SourceType };
  readonly type: Type;
}

export function digestSql(columns: readonly DigestedColumn[]): string {
  const values = columns.map(({ source, type }) => valueSql(quoteName(source.name), source.type, type));
  const hex = `encode(sha256(record_send(ROW(${values.join(", ")}))), 'hex')`;
  return `('x' || left(${hex}, ${HEX_DIGITS}))::bit(${DIGEST_BITS})::int8`;
}

/** The bytes of one row, as `record_send` gives them. */
class RecordBytes {
  bytes = Buffer.allocUnsafeSlow(1024);
  view = viewOf(this.bytes);
  end = 0;

  /** Returns where to write them. It may replace `bytes` and `view`. */
  add(byteCount: number): number {
    this.end += byteCount;
    if (this.end > this.bytes.length) {
      this.bytes = Buffer.concat([this.bytes], 2 * this.end);
      this.view = viewOf(this.bytes);
    }
    return this.end - byteCount;
  }
}

type Sender = (row: number) => void;

function valueSender(column: Column, out: RecordBytes): Sender {
  const { type, offsets } = column;
  const [values, width] = [viewOf(column.values), widthOf(type)];
  const fixed =
    (byteCount: number, put: (at: number, from: number) => void): Sender =>
    (row) =>
      put(out.add(byteCount), row * width);
  if (isList(type)) {
    const send = recordSender(column.children, out);
    return (row) => {
      for (let item = offsets![row]!; item < offsets![row + 1]!; item++) send(item);
    };
  }
  if (asDecimal(type))
    return (row) => {
      const text = String((values.getBigInt64(row * width + 8, true) << 64n) | values.getBigUint64(row * width, true));
      const at = out.add(text.length);
      out.bytes.write(text, at, "latin1");
    };
  switch (type) {
    case "int":
      return fixed(8, (at, from) => out.view.setBigInt64(at, BigInt(values.getInt32(from, true))));
    case "long":
    case "double":
      return fixed(8, (at, from) => out.view.setBigInt64(at, values.getBigInt64(from, true)));
    case "float":
      return fixed(8, (at, from) => out.view.setFloat64(at, values.getFloat32(from, true)));
    case "date":
      return fixed(4, (at, from) => out.view.setInt32(at, values.getInt32(from, true) - EPOCH_DAYS));
    case "timestamp":
    case "timestamptz":
      return fixed(8, (at, from) => out.view.setBigInt64(at, values.getBigInt64(from, true) - EPOCH_MICROS));
    default:
      return (row) => {
        const start = offsets ? offsets[row]! : row * width;
        const byteCount = offsets ? offsets[row + 1]! - start : width;
        const at = out.add(byteCount);
        copyBytes(values, start, byteCount, out.view, at);
      };
  }
}

function recordSender(columns: readonly Column[], out: RecordBytes): Sender {
  const parts = columns.map((column) => ({ column, oid: OID[wireType(column.type)], send: valueSender(column, out) }));
  return (row) => {
    const start = out.add(4);
    out.view.setInt32(start, parts.length);
    for (const { column, oid, send } of parts) {
      const at = out.add(8);
      const hasValue = !isNull(column, row);
      if (hasValue) send(row);
      out.view.setInt32(at, oid);
      out.view.setInt32(at + 4, hasValue ? out.end - at - 8 : -1);
    }
  };
}

/** What `digestSql` gives for the same rows. */
export function digestRows(columns: readonly Column[], length: number): Float64Array {
  const out = new RecordBytes();
  const send = recordSender(columns, out);
  return new Float64Array(length).map((_, row) => {
    out.end = 0;
    send(row);
    return Number.parseInt(hash("sha256", out.bytes.subarray(0, out.end)).slice(0, HEX_DIGITS), 16);
  });
}
