import { mapConcurrently } from "../../base/index.js";
import {
  currentSchema,
  currentSnapshot,
  mappingWith,
  NAME_MAPPING_PROPERTY,
  nameMappingOf,
  sameJson,
} from "../../format/index.js";
import { openFile, planScan, READS_AT_ONCE } from "../../reader/index.js";
import type { Context } from "../transaction/context.js";
import { amend, branchOf, label, reload, type Table } from "../transaction/directory.js";
import { readerFor } from "../transaction/reach.js";
import { rewriteFiles } from "./rewrite-files.js";

/**
 * When a column takes a name that the table's name mapping gives to another, the files that were imported with that
 * name are written again with field IDs, and only then does the name pass on. Gives the number of those files.
 */
export async function reassignImportedNames(context: Context, changed: Table): Promise<number> {
  const table = await reload(context, changed);
  const { metadata, stored } = table;
  const mapping = branchOf(table) === undefined ? nameMappingOf(metadata) : undefined;
  const reassigned = mapping && mappingWith(mapping, currentSchema(metadata), "reassign");
  if (!mapping || sameJson(reassigned, mappingWith(mapping, currentSchema(metadata), "keep"))) return 0;

  const reader = readerFor(context, label(table.name), stored);
  const snapshot = currentSnapshot(metadata);
  const tasks = await planScan(reader, metadata, snapshot);
  const isMapped = await mapConcurrently(tasks, READS_AT_ONCE, async (task) => (await openFile(reader, task)).isMapped);
  const imported = tasks.filter((_, index) => isMapped[index]);
  await amend(context, table, {
    requirements: [{ type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": snapshot?.["snapshot-id"] ?? null }],
    updates: [{ action: "set-properties", updates: { [NAME_MAPPING_PROPERTY]: JSON.stringify(reassigned) } }],
  });
  if (imported.length > 0) await rewriteFiles(context, table, imported);
  return imported.length;
}
