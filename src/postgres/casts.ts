import { asDecimal, isList, type Type } from "../format/index.js";
import type { Connection } from "./connection.js";
import { evaluateTexts } from "./evaluation.js";
import type { Expression } from "./expressions.js";
import type { SourceType } from "./shape.js";
import { OID } from "./values/type-mapping.js";

const SQL_TYPES = new Map<Type, keyof typeof OID>([
  ["boolean", "bool"],
  ["int", "int4"],
  ["long", "int8"],
  ["float", "float4"],
  ["double", "float8"],
  ["date", "date"],
  ["timestamp", "timestamp"],
  ["timestamptz", "timestamptz"],
  ["uuid", "uuid"],
  ["binary", "bytea"],
  ["string", "text"],
]);

/** The Postgres type that has just the values of a lake type. Undefined for one that no source column maps to. */
export function sourceTypeOf(type: Type): SourceType | undefined {
  if (isList(type)) {
    const element = isList(type.element) ? undefined : sourceTypeOf(type.element);
    return element && { ...element, sql: `${element.sql}[]`, array: { dimensions: 1, delimiter: "," } };
  }
  const decimal = asDecimal(type);
  const name = decimal ? "numeric" : SQL_TYPES.get(type);
  if (!name) return undefined;
  const sql = decimal ? `numeric(${decimal.precision},${decimal.scale})` : name;
  return { oid: OID[name], modifier: -1, sql, baseOid: OID[name], baseModifier: -1 };
}

function castOf(attnum: number, from: string, to: string, value = `c${attnum}`): Expression {
  const expression = `${value}::${to}`;
  return { text: expression, expression, columns: [{ attnum, name: `c${attnum}`, type: from, collation: null }] };
}

/** A column's values in a type that it had. An integer that became text by way of a decimal has gained zeros. */
export function castBack(attnum: number, from: SourceType, to: SourceType): Expression {
  const isAmong = (type: SourceType, ...oids: number[]): boolean => !type.array && oids.includes(type.baseOid);
  const mayBePadded = isAmong(from, OID.text, OID.varchar) && isAmong(to, OID.int4, OID.int8);
  return castOf(attnum, from.sql, to.sql, mayBePadded ? `pg_catalog.trim_scale(c${attnum}::numeric)::text` : undefined);
}

/** Has Postgres cast values of a lake type, given and returned as its text. One that it refuses becomes null. */
export function castValues(
  db: Connection,
  table: number,
  texts: readonly (string | null)[],
  from: Type,
  to: SourceType,
): Promise<(string | null)[]> {
  return evaluateTexts(db, table, castOf(1, sourceTypeOf(from)?.sql ?? "text", to.sql), [texts], texts.length);
}
