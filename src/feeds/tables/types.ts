import {
  type Column,
  childTypes,
  columnOf,
  formatValue,
  nullColumn,
  type Value,
  valuesOf,
  widen,
} from "../../columns/index.js";
import {
  asDecimal,
  childFields,
  type Decimal,
  decimalType,
  type Field,
  MICROS_PER_DAY,
  type PrimitiveType,
  promotes,
  type Type,
  withChildFields,
} from "../../format/index.js";

export const MAX_PRECISION = 38;
const INTEGERS = new Map([
  ["int", { precision: 10, scale: 0 }],
  ["long", { precision: 19, scale: 0 }],
]);
/** A double gives back every decimal number of this many digits. */
const DOUBLE_DIGITS = 15;

/** Names that are equal under this are one column to SQL engines. */
export function foldName(name: string): string {
  return name.normalize("NFC").toLowerCase();
}

function digitsOf(type: PrimitiveType): Decimal | undefined {
  return asDecimal(type) ?? INTEGERS.get(type);
}

function commonPrimitive(a: PrimitiveType, b: PrimitiveType): PrimitiveType {
  if (promotes(b, a)) return a;
  if (promotes(a, b)) return b;
  const [x, y] = [digitsOf(a), digitsOf(b)];
  if (x && y) {
    const scale = Math.max(x.scale, y.scale);
    const precision = Math.max(x.precision - x.scale, y.precision - y.scale) + scale;
    return precision <= MAX_PRECISION ? decimalType(precision, scale) : "string";
  }
  const fitsDouble = (type: PrimitiveType): boolean =>
    promotes(type, "double") || INTEGERS.has(type) || (asDecimal(type)?.precision ?? Infinity) <= DOUBLE_DIGITS;
  if (fitsDouble(a) && fitsDouble(b)) return "double";
  return [a, b].sort().join() === "date,timestamp" ? "timestamp" : "string";
}

function namesake(fields: readonly Field[], { name }: Field): Field | undefined {
  return fields.find((field) => field.name === name) ?? fields.find((field) => foldName(field.name) === foldName(name));
}

/**
 * The narrowest type that holds the values of both. Nested fields keep the IDs of `stored`, and new ones have the ID 0.
 * Long and double give double, which `convert` refuses for a long that it would round.
 */
export function commonType(stored: Type, arriving: Type): Type {
  if (typeof stored === "string" && typeof arriving === "string") return commonPrimitive(stored, arriving);
  if (typeof stored === "string" || typeof arriving === "string" || stored.type !== arriving.type) return "string";
  const [old, members] = [childFields(stored), childFields(arriving)];
  const kept = old.map((field) => {
    const other = namesake(members, field);
    const type = other ? commonType(field.type, other.type) : field.type;
    return { ...field, type, required: field.required && other?.required === true };
  });
  const added = members.filter((field) => !namesake(old, field)).map((field) => ({ ...field, id: 0, required: false }));
  return withChildFields(stored, [...kept, ...added]);
}

/** Whether files that were written as `from` can stay when the column becomes `to`, which `commonType` made of it. */
export function keepsFiles(from: Type, to: Type): boolean {
  if (typeof from === "string" || typeof to === "string")
    return typeof from === "string" && typeof to === "string" && promotes(from, to);
  const members = childFields(to);
  return childFields(from).every(({ id, type }, at) => members[at]?.id === id && keepsFiles(type, members[at].type));
}

/** A value that the new type would change, such as a long that no double equals. Its column has to become text instead. */
export class InexactError extends Error {
  field: Field | undefined;
}

function rescaled(digits: bigint, fromScale: number, { precision, scale }: Decimal): bigint {
  const [raised, unit, limit] = [digits * 10n ** BigInt(scale), 10n ** BigInt(fromScale), 10n ** BigInt(precision)];
  const result = raised / unit;
  if (raised % unit !== 0n || result >= limit || result <= -limit) throw new InexactError();
  return result;
}

function convertValue(value: Value, from: Type, to: PrimitiveType): Value {
  if (value === null || to === "binary") return value;
  if (to === "string") return formatValue(from, value);
  if (to === "timestamp") return BigInt(value as number) * MICROS_PER_DAY;
  const decimal = asDecimal(to);
  if (decimal) return rescaled(BigInt(value as bigint), asDecimal(from)?.scale ?? 0, decimal);
  if (from === "long" && BigInt(Number(value)) !== value) throw new InexactError();
  return Number(formatValue(from, value));
}

function convertColumn(column: Column, type: Type): Column {
  const from = column.type;
  if (column.nullCount === column.length) return nullColumn(type, column.length);
  if (typeof type === "string") {
    if (typeof from === "string" && promotes(from, type)) return widen(column, type);
    return columnOf(
      type,
      valuesOf(column).map((value) => convertValue(value, from, type)),
    );
  }
  const members = childFields(from);
  const children = childFields(type).map((field, at) => {
    const source = column.children[members.indexOf(namesake(members, field)!)];
    return source ? convertColumn(source, field.type) : nullColumn(childTypes(type)[at]!, column.length);
  });
  return { ...column, type, children };
}

/** The same values for a field whose type holds them. The members of structs match by name. */
export function convert(column: Column, field: Field): Column {
  try {
    return convertColumn(column, field.type);
  } catch (error) {
    if (error instanceof InexactError) error.field = field;
    throw error;
  }
}
