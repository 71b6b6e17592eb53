import { type Batch, type Column, formatValue, isNull, type Value, valueAt } from "../columns/index.js";
import { asBuffer, type Field, type PrimitiveType, type Type } from "../format/index.js";

/** ISO 8601 wants a sign before a year of more than four digits. */
function isoText(type: PrimitiveType, value: Value): string {
  return formatValue(type, value)
    .replace(" ", "T")
    .replace(/\+00$/, "Z")
    .replace(/^\d{5}/, "+$&");
}

/** Exact, and the same for a value after its column is widened, unless that was a float. */
export function valueText(type: PrimitiveType, value: Value): string {
  if (value instanceof Uint8Array) return asBuffer(value).toString("base64");
  if (typeof value === "string") return value;
  return type === "date" || type.startsWith("time") ? isoText(type, value) : formatValue(type, value);
}

const BARE_TYPES = new Set(["boolean", "int", "long", "float", "double"]);

/** Written by hand, because JSON.stringify has no way to keep all digits of a long. */
export function valueJson(type: Type, value: Value): string {
  if (value === null) return "null";
  if (typeof type === "string") {
    const isBare = BARE_TYPES.has(type) && (typeof value !== "number" || Number.isFinite(value));
    return isBare ? valueText(type, value) : JSON.stringify(valueText(type, value));
  }
  const items = value as readonly Value[];
  if (type.type === "list") return `[${items.map((item) => valueJson(type.element, item))}]`;
  if (type.type === "struct")
    return `{${type.fields.map((field, at) => `${JSON.stringify(field.name)}:${valueJson(field.type, items[at]!)}`)}}`;
  const entries = items as readonly [Value, Value][];
  return `[${entries.map(([key, item]) => `{"key":${valueJson(type.key, key)},"value":${valueJson(type.value, item)}}`)}]`;
}

/** Writes one row of the columns as a JSON object. */
export function objectWriter(
  fields: readonly Field[],
  nameOf: (field: Field) => string,
  nulls: "keep" | "omit",
): (columns: readonly Column[], row: number) => string {
  const labels = fields.map((field) => `${JSON.stringify(nameOf(field))}:`);
  return (columns, row) => {
    let members = "";
    for (let at = 0; at < fields.length; at++) {
      if (nulls === "omit" && isNull(columns[at]!, row)) continue;
      members += `${members && ","}${labels[at]}${valueJson(fields[at]!.type, valueAt(columns[at]!, row))}`;
    }
    return `{${members}}`;
  };
}

/** Where a row lies, and its values. */
export type RowWriter = (batch: Batch, row: number, path: string, position: number) => string;
