import type { StoredTable } from "../../catalog/index.js";
import { type Shape, sourceName } from "../../postgres/index.js";
import type { MirrorContext, TableReader } from "../model/api.js";
import { isPlaced } from "../model/table-state.js";
import type { TableRecord } from "./records.js";

const MOST_NAMED = 5;

/** A client names itself, so its words are quoted. */
function describeReader({ caller, client, address }: TableReader): string {
  const who = [client && JSON.stringify(client), caller && `as ${caller}`, address && `from ${address}`];
  return who.filter(Boolean).join(" ") || "others";
}

function quoted(name: string): string {
  return /^[\w.]+$/.test(name) ? name : JSON.stringify(name);
}

/**
 * For each column that the source has dropped, and whose readers no `old_columns` looks after: who they are, and what
 * to do.
 */
export async function dropWarnings(
  context: Pick<MirrorContext, "readersOf">,
  record: TableRecord,
  { uuid, name: lakeName, model }: StoredTable,
  next: Shape,
): Promise<string[]> {
  const dropped = record.shape.columns.flatMap(({ attnum, name }) => {
    if (!isPlaced(record) || next.columns.some((column) => column.attnum === attnum)) return [];
    const fieldId = model.mirror?.columns.find((column) => column.attnum === attnum)?.fieldId;
    const id = model.columns.find(({ field }) => field.id === fieldId)?.id;
    const versions = model.versions.filter(({ columns, retired }) => !retired && columns.some((c) => c.id === id));
    const names = versions.flatMap(({ columns }) => columns.filter((c) => c.id === id).map((c) => c.name));
    const isLookedAfter = record.options.oldColumns?.some((each) => names.includes(each.name));
    return versions.length > 0 && !isLookedAfter ? [{ name, lakeColumn: names.at(-1) ?? name, versions }] : [];
  });
  const readers = dropped.length > 0 ? await context.readersOf(uuid) : [];
  return dropped.flatMap(({ name, lakeColumn, versions }) => {
    const suffixes = ["", "_master", ...versions.map(({ version }) => `_v${version}`)];
    const named = [...new Set(readers.filter(({ suffix }) => suffixes.includes(suffix)).map(describeReader))];
    if (named.length === 0) return [];
    const more = named.length > MOST_NAMED ? `, and ${named.length - MOST_NAMED} more` : "";
    const entry = `{from: ${quoted(sourceName(record.name))}, old_columns: {${quoted(lakeColumn)}: "SQL"}}`;
    return (
      `The column ${name} was dropped. Its readers are ${named.slice(0, MOST_NAMED).join(", ")}${more}. ` +
      `${lakeName.name}${suffixes.at(-1)} keeps its last values, and has NULL in new rows. ` +
      `To fill those too, put ${entry} under tables:, with the SQL that gives it from the other columns.`
    );
  });
}
