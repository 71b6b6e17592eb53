import { type Batch, hashRows, take } from "../../columns/index.js";
import { asOptional, type Field, metricsOf } from "../../format/index.js";
import type { LiveFile, TableEdit } from "../../writer/index.js";
import { among } from "../../writer/index.js";

/** Whether every live row has a value for the field. Files are read only if their NULLs may all have been deleted. */
export async function isAlwaysSet(edit: TableEdit, field: Field): Promise<boolean> {
  for (const live of edit.files()) {
    const nullCount = metricsOf(live.file, field.id)?.nullCount;
    if (nullCount === 0) continue;
    if (field["initial-default"] !== undefined && !(await edit.hasField(live, field.id))) continue;
    if ((nullCount ?? 0) > live.file.recordCount - live.liveRows) return false;
    for await (const { columns } of edit.scan(live, [asOptional(field)])) if (columns[0]!.nullCount > 0) return false;
  }
  return true;
}

export interface Rewrite {
  readonly files: readonly LiveFile[];
  readonly folder: string | undefined;
  /** What is read from the files and written again. */
  readonly kept: readonly Field[];
}

export async function rewriteFiles(
  edit: TableEdit,
  { files, folder, kept }: Rewrite,
  change: (rows: Batch) => Promise<Batch>,
): Promise<void> {
  async function* changed(): AsyncIterable<Batch> {
    for (const file of files) for await (const rows of edit.scan(file, kept.map(asOptional))) yield await change(rows);
  }
  await edit.append(changed(), folder);
  edit.removeFiles(among(files));
}

/** Replaces the files by ones that have more columns. */
export function extendFiles(edit: TableEdit, rewrite: Rewrite, more: (rows: Batch) => Promise<Batch>): Promise<void> {
  return rewriteFiles(edit, rewrite, async (rows) => {
    const added = await more(rows);
    return {
      fields: [...rows.fields, ...added.fields.map(asOptional)],
      columns: [...rows.columns, ...added.columns],
      length: rows.length,
    };
  });
}

export interface OldRows {
  readonly files: readonly LiveFile[];
  readonly key: readonly Field[];
  readonly fields: readonly Field[];
  /** Deletes each old row that is found, so that of several with one key each is found once. */
  readonly usesUp: boolean;
}

/** Gives newly copied files the values that only the lake has, from the old rows of the same key. */
export function carryOver(edit: TableEdit, rewrite: Rewrite, from: OldRows): Promise<void> {
  const within = among(from.files);
  const fields = from.fields.map(asOptional);
  return extendFiles(edit, rewrite, async (rows) => {
    const key = from.key.map(({ id }) => rows.columns[rows.fields.findIndex((field) => field.id === id)]!);
    const hashes = hashRows(key, rows.length);
    const matches = await edit.find({ fields: from.key, hashes, within });
    if (from.usesUp) edit.delete(matches);
    const places = new Int32Array(rows.length).fill(-1);
    for (let match = 0; match < matches.length; match++) places[matches.probe[match]!] = match;
    return {
      fields,
      columns: (await edit.read(matches, fields)).map((column) => take(column, places)),
      length: rows.length,
    };
  });
}
