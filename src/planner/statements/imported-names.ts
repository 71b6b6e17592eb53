import { LakeError, mapConcurrently } from "../../base/index.js";
import {
  currentSchema,
  currentSnapshot,
  MAIN_BRANCH,
  mappingWith,
  NAME_MAPPING_PROPERTY,
  nameMappingOf,
  sameJson,
  type TableMetadata,
  withMappingOf,
} from "../../format/index.js";
import { openFile, planScan, READS_AT_ONCE, type ScanTask } from "../../reader/index.js";
import type { Context } from "../transaction/context.js";
import { amend, branchOf, label, refsOf, reload, type Table } from "../transaction/directory.js";
import { readerFor } from "../transaction/reach.js";
import { rewriteFiles } from "./rewrite-files.js";

/** The branch's files that are read through the name mapping which `metadata` has. */
async function importedFiles(
  context: Context,
  table: Table,
  metadata: TableMetadata,
  branch: string,
): Promise<ScanTask[]> {
  const reader = readerFor(context, label(table.name), table.stored);
  const tasks = await planScan(reader, metadata, currentSnapshot(metadata, branch));
  const files = await mapConcurrently(tasks, READS_AT_ONCE, (task) => openFile(reader, task));
  return tasks.filter((_, index) => files[index]?.isMapped);
}

/** After a rollback to rows of this schema, writes imported files again if one of their names has passed on since. */
export async function rewriteOldImports(context: Context, changed: Table, schemaId: number): Promise<void> {
  const table = await reload(context, changed);
  const past = withMappingOf(table.metadata, table.stored.metadata.schemas, schemaId);
  const imported = past === table.metadata ? [] : await importedFiles(context, table, past, MAIN_BRANCH);
  if (imported.length > 0) await rewriteFiles(context, table, imported);
}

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

  const importedOn = (branch: string): Promise<ScanTask[]> => importedFiles(context, table, metadata, branch);
  for (const [name, type] of refsOf(stored))
    if (type === "branch" && name !== MAIN_BRANCH && (await importedOn(name)).length > 0)
      throw new LakeError(
        "refused",
        `The branch ${name} of ${label(table.name)} reads imported files, which know another column by that name.`,
        {
          fix: "Choose another name, or drop the branch first.",
        },
      );
  const [snapshot, imported] = [currentSnapshot(metadata), await importedOn(MAIN_BRANCH)];
  await amend(context, table, {
    requirements: [{ type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": snapshot?.["snapshot-id"] ?? null }],
    updates: [{ action: "set-properties", updates: { [NAME_MAPPING_PROPERTY]: JSON.stringify(reassigned) } }],
  });
  if (imported.length > 0) await rewriteFiles(context, table, imported);
  return imported.length;
}
