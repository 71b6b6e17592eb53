import { type Column, columnOf, nullColumn, take, type Value } from "../columns/index.js";
import { childFields, type Field, scalarFromJson, shape, type Type } from "../format/index.js";

type Default = "initial-default" | "write-default";

const items = shape.listOf((item) => item);
const entries = shape.object({ keys: items, values: items });

/** From the spec's JSON form of a single value. A member that a struct leaves out takes its own default. */
function valueFromJson(type: Type, json: unknown, which: Default): Value {
  if (typeof type === "string") return scalarFromJson(type, json);
  if (json === undefined || json === null) return null;
  if (type.type === "list") return items(json, which).map((item) => valueFromJson(type.element, item, which));
  if (type.type === "map") {
    const { keys, values } = entries(json, which);
    return keys.map((key, at) => [valueFromJson(type.key, key, which), valueFromJson(type.value, values[at], which)]);
  }
  const given = new Map(Object.entries(json));
  return childFields(type).map((member) =>
    valueFromJson(member.type, given.has(`${member.id}`) ? given.get(`${member.id}`) : member[which], which),
  );
}

export function defaultValue(field: Field, which: Default): Value {
  return valueFromJson(field.type, field[which], which);
}

export function constantColumn(type: Type, value: Value, length: number): Column {
  return value === null ? nullColumn(type, length) : take(columnOf(type, [value]), new Int32Array(length));
}

/** What a field reads as in a file that was written without it. */
export function defaultColumn(field: Field, length: number): Column {
  return constantColumn(field.type, defaultValue(field, "initial-default"), length);
}
