import { changeJson, displayName, type SchemaChange, type StoredTable, schemaChanges } from "../../catalog/index.js";
import { type Field, sameJson, scalarFromJson, typeName } from "../../format/index.js";
import { keyFields, type Layout } from "../layout.js";
import { valueText } from "../values.js";

/** Those that a filter can choose. `row.reset` and `delivery.gap` go to all who take any of a table's rows. */
export const EVENTS = [
  "row.inserted",
  "row.updated",
  "row.deleted",
  "schema.created",
  "schema.changed",
  "schema.dropped",
  "mirror.unhealthy",
  "mirror.healthy",
] as const;

export type EventType = (typeof EVENTS)[number] | "row.reset" | "delivery.gap";

export const EVENT_FILTERS = ["*", "row.*", "schema.*", "mirror.*", ...EVENTS] as const;

export function isWanted(filters: readonly string[], type: EventType): boolean {
  if (type === "row.reset" || type === "delivery.gap") return filters.some((each) => /^(\*|row\.)/.test(each));
  return filters.some((each) => (each.endsWith("*") ? type.startsWith(each.slice(0, -1)) : each === type));
}

export function keyNames(layout: Layout): string[] {
  return keyFields(layout).map(({ name }) => name);
}

function columnFacts({ id, name, type, required, "initial-default": given }: Field): object {
  const value = typeof type === "string" ? scalarFromJson(type, given) : null;
  const initial = value === null ? undefined : valueText(type as string, value);
  return { id, name, type: typeName(type), required, initial_default: initial };
}

/** A column's default is one of its values. */
export function layoutFacts(layout: Layout, withheld: readonly number[]): object {
  const columns = layout.fields.map((field) =>
    columnFacts(withheld.includes(field.id) ? { ...field, "initial-default": undefined } : field),
  );
  return { mirror: layout.mirror ?? null, key: keyNames(layout), columns };
}

/** Events call a column `required`, as Iceberg does. */
function changeFacts(change: SchemaChange): object {
  const json = changeJson(change);
  return json.kind === "change_not_null" ? { ...json, kind: "change_required" } : json;
}

/** What lies between two layouts of a table, for `schema.changed`. */
export function layoutChanges({ model }: StoredTable, before: Layout, after: Layout): object[] {
  const successors = model.columns.flatMap(({ field, formerFieldIds }) =>
    formerFieldIds.map((from, at) => ({ from, to: formerFieldIds[at + 1] ?? field.id })),
  );
  const schemaOf = ({ fields }: Layout) => ({ type: "struct", fields }) as const;
  const noted = (kind: string, differs: boolean, show: (layout: Layout) => unknown): object[] =>
    differs ? [{ kind, from: show(before), to: show(after) }] : [];
  return [
    ...noted("rename_table", !sameJson(before.name, after.name), ({ name }) => displayName(name)),
    ...schemaChanges(schemaOf(before), schemaOf(after), successors).map(changeFacts),
    ...noted("change_key", !sameJson(before.key, after.key), keyNames),
    ...noted("change_mirror", before.mirror !== after.mirror, ({ mirror }) => mirror ?? null),
  ];
}

/**
 * Whether changes could no longer be told against the rows that a receiver has. These may lack a new key or repeat it,
 * and a column whose type changed for good is a new field, in which the old rows read as NULL.
 */
export function outdatesRows({ model }: StoredTable, before: Layout, after: Layout): boolean {
  const isRetyped = ({ id }: Field): boolean =>
    !after.fields.some((field) => field.id === id) &&
    model.columns.some(
      ({ field, formerFieldIds }) =>
        formerFieldIds.includes(id) && after.fields.some((each) => [field.id, ...formerFieldIds].includes(each.id)),
    );
  return before.fields.some(isRetyped) || (after.key.length > 0 && !sameJson(before.key, after.key));
}
