import { count } from "../../base/index.js";
import { currentSchema, currentSnapshot, MAIN_BRANCH, type TableRequirement } from "../../format/index.js";
import { givenRelation } from "../query/binder.js";
import { Query } from "../query/query.js";
import { currentRows } from "../query/sources.js";
import { type FieldPath, pathName } from "../schema/fields.js";
import { errorAt, type Place } from "../syntax/place.js";
import { quoteString } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import { label, type Table } from "../transaction/directory.js";

/** True where the last field of the path is NULL while all that holds it is there. */
function isMissing(value: string, [field, ...rest]: FieldPath): string {
  const [inner] = rest;
  if (!inner || typeof field!.type === "string") return `${value} IS NULL`;
  if (field!.type.type === "struct")
    return `${value} IS NOT NULL AND ${isMissing(`struct_extract(${value}, ${quoteString(inner.name)})`, rest)}`;
  const items = field!.type.type === "map" ? `map_${inner.name}s(${value})` : value;
  return `list_contains(list_transform(${items}, lambda e${inner.id}: ${isMissing(`e${inner.id}`, rest)}), true)`;
}

/**
 * Refuses unless the table's rows have a value in a field that is about to be required. Files whose statistics show
 * no NULL are not read. The requirement that it returns keeps another writer from adding one meanwhile.
 */
export async function checkNoNulls(
  context: Context,
  table: Table,
  path: FieldPath,
  place: Place,
  fix: string,
): Promise<TableRequirement> {
  const source = currentRows(table);
  const position = currentSchema(table.metadata).fields.findIndex(({ id }) => id === path[0]!.id) + 1;
  const text = `SELECT count(*) FROM ${givenRelation(0, "checked")} WHERE ${isMissing(`#${position}`, path)}`;
  const rows = await Query.using(context, text, [{ name: table.name, alias: "checked", source }], (query) =>
    query.selectText(["#1"]),
  );
  const nulls = Number(rows[0]![0]);
  if (nulls > 0)
    throw errorAt(
      place,
      "refused",
      `${pathName(path)} cannot be required: it is NULL in ${count(nulls, "row")} of ${label(table.name)}.`,
      fix,
    );
  return {
    type: "assert-ref-snapshot-id",
    ref: MAIN_BRANCH,
    "snapshot-id": currentSnapshot(table.metadata)?.["snapshot-id"] ?? null,
  };
}
