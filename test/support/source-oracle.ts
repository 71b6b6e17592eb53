import type pg from "pg";
import type { Value } from "../../src/columns/index.js";
import type { Type } from "../../src/format/index.js";

/** A value in a form that Postgres can compute and a lake value can be put in, with no help from Lake's decoders. */
export type Canonical = string | null | Canonical[];

export const PINNED_SETTINGS = `SET TimeZone = UTC; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres;
  SET extra_float_digits = 3; SET bytea_output = hex; SET jit = off`;

export const quoted = (...names: string[]) => names.map((name) => `"${name.replaceAll('"', '""')}"`).join(".");

function decimalSql(value: string, precision: number, scale: number): string {
  // Only the widest decimal may round or refuse a finite number. In any other, that shows as a difference.
  if (precision < 38) return `trim_scale(nullif(${value}::numeric, 'NaN') * 1e${scale})::text`;
  const rounded = `round(${value}::numeric, ${scale})`;
  return `CASE WHEN abs(${rounded}) < 1e${precision - scale} THEN trim_scale(${rounded} * 1e${scale})::text END`;
}

function finite(value: string, type: string, last: string): string {
  return `(CASE ${value}::${type} WHEN 'infinity' THEN '${last}' WHEN '-infinity' THEN '0001-01-01' ELSE ${value}::${type} END)`;
}

/** SQL for what product rules make of a value in a column of this lake type. It gives JSON for a list, and else text. */
export function canonicalSql(type: Type, value: string): string {
  if (typeof type !== "string") {
    if (type.type !== "list") throw new Error(`No source column maps to a ${type.type}`);
    const item = canonicalSql(type.element, "item");
    return `CASE WHEN cardinality(${value}) = 0 THEN '[]'::json WHEN array_ndims(${value}) = 1 THEN (
      SELECT json_agg(${item}) FROM (SELECT unnest(${value}) AS item) items
      HAVING bool_and(num_nulls(item) = num_nulls(${item}))) END`;
  }
  const decimal = /^decimal\((\d+), ?(\d+)\)$/.exec(type);
  if (decimal) return decimalSql(value, Number(decimal[1]), Number(decimal[2]));
  if (type === "float" || type === "double")
    return `CASE ${value}::float8 WHEN 'NaN' THEN 'NaN' ELSE encode(float8send(${value}::float8), 'hex') END`;
  if (type === "date") return `(${finite(value, "date", "9999-12-31")} - '1970-01-01')::text`;
  if (type === "timestamp" || type === "timestamptz") {
    const instant = finite(value, "timestamp", "9999-12-31 23:59:59.999999");
    const micros = `((${instant}::date - '1970-01-01') * 86400e6 + extract(epoch FROM ${instant}::time) * 1e6)`;
    return `CASE WHEN ${micros} < 9223372036854775807 THEN trim_scale(${micros})::text END`;
  }
  if (type === "binary") return `encode(${value}, 'hex')`;
  return type === "string" ? `CASE WHEN num_nulls(${value}) = 0 THEN format('%s', ${value}) END` : `${value}::text`;
}

export function canonicalValue(type: Type, value: Value): Canonical {
  if (value === null) return null;
  if (typeof type !== "string" && type.type === "list")
    return (value as Value[]).map((item) => canonicalValue(type.element, item));
  if (value instanceof Uint8Array) return Buffer.from(value).toString("hex");
  if ((type !== "float" && type !== "double") || Number.isNaN(value)) return String(value);
  const bytes = Buffer.alloc(8);
  bytes.writeDoubleBE(value as number);
  return bytes.toString("hex");
}

/** The named columns of a query's rows. The session must have `PINNED_SETTINGS`. */
export async function canonicalRows(
  client: pg.Client,
  query: string,
  fields: readonly { name: string; type: Type }[],
): Promise<Canonical[][]> {
  const list = fields.map(({ name, type }) => canonicalSql(type, `source.${quoted(name)}`));
  return (await client.query({ text: `SELECT ${list.join(", ")} FROM (${query}) source`, rowMode: "array" })).rows;
}

export interface SourceTable {
  readonly schema: string;
  readonly name: string;
  readonly partitioned: boolean;
  readonly columns: { name: string; notNull: boolean; comment: string | null }[];
}

export async function sourceTables(client: pg.Client): Promise<SourceTable[]> {
  const { rows } = await client.query(`
    SELECT nspname AS schema, relname AS name, relkind = 'p' AS partitioned, (
      SELECT json_agg(json_build_object(
        'name', attname, 'notNull', attnotnull, 'comment', col_description(c.oid, attnum)) ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    ORDER BY 1, 2`);
  return rows;
}

/** Rows that one side has more often than the other: a few of them, cut short, and how many there are. */
export function rowDifferences(lake: readonly Canonical[][], source: readonly Canonical[][]): string[] {
  const surplus = new Map<string, number>();
  for (const [rows, step] of [
    [lake, 1],
    [source, -1],
  ] as const) {
    for (const row of rows) {
      const text = JSON.stringify(row);
      surplus.set(text, (surplus.get(text) ?? 0) + step);
    }
  }
  const uneven = [...surplus].filter(([, count]) => count !== 0).sort();
  const shown = uneven
    .slice(0, 6)
    .map(([text, count]) => `${Math.abs(count)} ${count > 0 ? "extra" : "missing"}: ${text.slice(0, 300)}`);
  return uneven.length > shown.length ? [...shown, `${uneven.length} rows differ`] : shown;
}
