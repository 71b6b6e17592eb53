import { asDecimal, isList, type Type } from "../format/index.js";
import type { Connection } from "./connection.js";
import { printed } from "./copy-rows.js";
import { sqlState } from "./errors.js";
import type { SourceType } from "./shape.js";

/** Bad data, a domain's constraint, and a function that raises. */
const FAILS_ON_A_VALUE = /^(22|23|P0)/;
/** No such cast, or a type that has been dropped since. */
const FAILS_ON_ALL = /^(42|3F)/;

const SQL_TYPES = new Map<Type, string>([
  ["long", "int8"],
  ["float", "float4"],
  ["double", "float8"],
  ["binary", "bytea"],
  ["string", "text"],
]);

function sqlType(type: Type): string {
  if (isList(type)) return `${sqlType(type.element)}[]`;
  return asDecimal(type) ? "numeric" : (SQL_TYPES.get(type) ?? String(type));
}

/** Has Postgres cast values of a lake type, given and returned as its text. One that it refuses becomes null. */
export async function castValues(
  db: Connection,
  texts: readonly (string | null)[],
  from: Type,
  to: SourceType,
): Promise<(string | null)[]> {
  try {
    return await db.value(
      `SELECT coalesce(array_agg(${printed(`given::${sqlType(from)}::${to.sql}`)} ORDER BY place), '{}')
       FROM unnest($1::text[]) WITH ORDINALITY texts(given, place)`,
      [texts],
    );
  } catch (error) {
    const state = sqlState(error) ?? "";
    if (!FAILS_ON_A_VALUE.test(state) && !FAILS_ON_ALL.test(state)) throw error;
    if (texts.length === 1 || FAILS_ON_ALL.test(state)) return texts.map(() => null);
    const half = texts.length >> 1;
    return [
      ...(await castValues(db, texts.slice(0, half), from, to)),
      ...(await castValues(db, texts.slice(half), from, to)),
    ];
  }
}
