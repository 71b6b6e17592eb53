import { displayName, rowKey, type StoredTable } from "../../catalog/index.js";
import { formatValue, valueAt } from "../../columns/index.js";
import { REJECTS } from "../../system-tables/index.js";
import { groupBy, type TableEdit } from "../../writer/index.js";
import type { MaintenanceContext } from "../context.js";
import { changeOf, commitChange, type Job, openEdit, type TableRef } from "../job.js";

export interface Reject {
  readonly tableName: string;
  readonly column: string;
  /** As in `region=eu, id=7`. */
  readonly key: string | null;
  readonly atMs: number;
}

export type RejectFilter = (reject: Reject) => boolean;

export function isRejects({ name }: TableRef): boolean {
  return name.namespace.length === 1 && displayName(name) === displayName(REJECTS.name);
}

/** Deletes the rows from an edit of `_lake.rejects`, and counts them. */
export async function markRejects(edit: TableEdit, isChosen: RejectFilter): Promise<number> {
  const fields = REJECTS.fields.filter(({ name }) => ["table_name", "column_name", "key", "at"].includes(name));
  let chosenCount = 0;
  for (const live of edit.files()) {
    for await (const { columns, positions } of edit.scan(live, fields)) {
      const chosen = positions.filter((_, row) => {
        const [table, column, key, at] = columns.map((each) => valueAt(each, row));
        const [tableName, atMs] = [String(table), Number(at) / 1000];
        return isChosen({ tableName, column: String(column), key: key === null ? null : String(key), atMs });
      });
      if (chosen.length > 0) edit.deleteAt(live.file.path, chosen);
      chosenCount += chosen.length;
    }
  }
  return chosenCount;
}

/** Those of the rejects' keys that name a row of the table. Only values count, since columns may have been renamed. */
export async function liveKeys(
  context: MaintenanceContext,
  table: StoredTable,
  keys: ReadonlySet<string>,
): Promise<Set<string | null>> {
  const live = new Set<string | null>();
  const fields = rowKey(table);
  if (keys.size === 0 || fields.length === 0) return live;
  const form = new RegExp(`^${fields.map(() => "[^=]*=(.*)").join(", ")}$`, "s");
  const attnumOf = (id: number): number => table.model.mirror?.columns.find((c) => c.fieldId === id)?.attnum ?? id;
  const inSourceOrder = fields.toSorted((a, b) => attnumOf(a.id) - attnumOf(b.id));
  const byValues = groupBy(keys, (key) => JSON.stringify(form.exec(key)?.slice(1) ?? []));
  const edit = await openEdit({ ...context, copiesImports: true }, table);
  for (const file of edit.files())
    for await (const { columns, length } of edit.scan(file, inSourceOrder))
      for (let row = 0; row < length; row++) {
        const values = columns.map((column) => formatValue(column.type, valueAt(column, row)));
        for (const key of byValues.get(JSON.stringify(values)) ?? []) live.add(key);
      }
  return live;
}

export async function deleteRejects(job: Job, isChosen: RejectFilter): Promise<void> {
  await commitChange(job, async (table) => {
    const edit = await openEdit(job, table);
    return (await markRejects(edit, isChosen)) > 0 ? changeOf(table, edit, { operation: "delete" }) : undefined;
  });
}
