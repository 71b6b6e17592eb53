import { type StoredTable, writeOptionsOf } from "../../catalog/index.js";
import { currentSnapshot, type TableMetadata } from "../../format/index.js";
import { liveEntries, readManifests, type TableReader, tableReader } from "../../reader/index.js";
import { confine } from "../../storage/index.js";
import { TableEdit } from "../../writer/index.js";
import type { Context } from "./context.js";

/** The folders that hold no other table's files. */
export function foldersOf(table: StoredTable): string[] {
  return [table.metadata.location, writeOptionsOf(table).folder];
}

/**
 * What reads a table's files for this session. A manifest may name a hidden table's file, and confining DuckDB does not
 * cover the files that Lake reads for it, or rewrites. Nor may a shared cache hand over what was read for that table.
 */
export function readerFor({ io, transaction }: Context, label: string, table: StoredTable): TableReader {
  if (transaction.access.localFiles) return io;
  const wording = { folders: `the folder of ${label}`, fix: "Use `lake sql` for this table, or an engine." };
  return tableReader(confine(io.storage, foldersOf(table), wording));
}

/**
 * An edit of the table or branch that `metadata` shows. It copies what manifests say into new ones, and resolves
 * deletes against files, so all of those must be in the session's reach.
 */
export async function editOf(
  context: Context,
  label: string,
  table: StoredTable,
  metadata: TableMetadata,
): Promise<TableEdit> {
  if (!context.transaction.access.localFiles) {
    const reader = readerFor(context, label, table);
    for (const { file } of liveEntries(await readManifests(reader, currentSnapshot(metadata))))
      reader.storage.checkReach(file.path);
  }
  await context.transaction.protectFiles(table);
  return TableEdit.open(context.io, { location: metadata.location, metadata, data: writeOptionsOf(table) });
}
