import { masterSchema } from "../../catalog/index.js";
import { currentSchema, type Field } from "../../format/index.js";
import { readDeletedRows, readRows, type ScanTask } from "../../reader/index.js";
import type { Context } from "../transaction/context.js";
import { branchOf, label, type Table } from "../transaction/directory.js";
import { readerFor } from "../transaction/reach.js";
import { RowChanges } from "./row-changes.js";

/**
 * Stages new files in place of these, with the dropped columns that schema versions still show. `readAs` may change
 * how a field is read.
 */
export async function rewriteFiles(
  context: Context,
  table: Table,
  tasks: readonly ScanTask[],
  readAs: (field: Field) => Field = (field) => field,
): Promise<void> {
  const { metadata, stored } = table;
  const reader = readerFor(context, label(table.name), stored);
  const own = currentSchema(metadata).fields;
  const kept = masterSchema(stored).fields;
  const taken = new Set(own.map(({ name }) => name));
  const fields = [
    ...own.map((field) => ({
      ...field,
      type: (branchOf(table) === undefined && kept.find(({ id }) => id === field.id)?.type) || field.type,
    })),
    ...kept
      .filter((field) => !own.some(({ id }) => id === field.id))
      .map((field) => ({
        ...field,
        required: false,
        name: taken.has(field.name) ? `${field.name}_${field.id}` : field.name,
      })),
  ];
  const changes = new RowChanges(context, table, fields);
  const { deleted } = await readDeletedRows(reader, tasks, stored.metadata.schemas);
  for (const [index, task] of tasks.entries()) {
    for await (const batch of readRows(reader, task, fields.map(readAs), deleted[index])) {
      context.engine.signal?.throwIfAborted();
      await changes.append(batch, changes.folderFor(task.file));
    }
  }
  const paths = new Set(tasks.map(({ file }) => file.path));
  changes.deleteFiles((file) => paths.has(file.path));
  await changes.stage(false);
}
