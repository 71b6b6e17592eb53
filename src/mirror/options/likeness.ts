import { FIRST_USER_OID, type SourceType } from "../../postgres/index.js";

/** By the oids of the types that a migration may turn into each other. */
const KINDS: Readonly<Record<string, readonly number[]>> = {
  text: [18, 19, 25, 1042, 1043],
  number: [20, 21, 23, 26, 700, 701, 790, 1700],
  time: [1082, 1114, 1184],
  "time of day": [1083, 1266],
  json: [114, 3802],
  address: [650, 869],
};

/** An array is of its element's kind. Enums, `citext` and other types that are not built in count as text. */
export function kindOf({ baseOid, extension }: SourceType): string {
  const kind = Object.keys(KINDS).find((name) => KINDS[name]?.includes(baseOid));
  return kind ?? extension ?? (baseOid >= FIRST_USER_OID ? "text" : String(baseOid));
}

export function containsName(name: string, part: string): boolean {
  return name.toLowerCase().includes(part.toLowerCase());
}

/** A table as far as its twins are told by it. */
export interface Outline {
  readonly name: string;
  readonly columns: readonly string[];
}

/** A migration that builds a twin may well drop or rename a column on the way, so one in four may be missing. */
export function hasColumnsOf({ columns }: Outline, original: Outline): boolean {
  const missing = original.columns.filter((name) => !columns.includes(name));
  return original.columns.length > 0 && missing.length * 4 <= original.columns.length;
}

export function isTwinOf(table: Outline, original: Outline): boolean {
  return containsName(table.name, original.name) && hasColumnsOf(table, original);
}
