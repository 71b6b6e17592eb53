import { type Batch, concat, hashRows, take, takeBatch } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import type { LiveFile, TableEdit } from "../../writer/index.js";
import { DELETED, lakeValue, SYNCED_AT, TRUE } from "../options/lake-columns.js";
import type { MirroredColumn } from "../options/layout.js";
import { constantColumn } from "./cells.js";

export function deletedColumn(columns: readonly MirroredColumn[]): MirroredColumn | undefined {
  return columns.find(({ source }) => source.attnum === DELETED);
}

function columnOf(rows: Batch, { id }: Field): Batch["columns"][number] {
  return rows.columns[rows.fields.findIndex((field) => field.id === id)]!;
}

/** The rows as soft-deleted ones. Those that were already keep the time at which they were. */
function buried(rows: Batch, columns: readonly MirroredColumn[]): Batch {
  const wasDeleted = columnOf(rows, deletedColumn(columns)!.field).values;
  const replaced = rows.columns.map((old, at) => {
    const column = columns.find(({ field }) => field.id === rows.fields[at]!.id);
    if (column?.source.attnum === DELETED) return constantColumn(column, TRUE, rows.length);
    if (column?.source.attnum !== SYNCED_AT) return old;
    const isDated = (row: number): boolean => wasDeleted[row] === 1 && old.nullCount === 0;
    const places = Int32Array.from({ length: rows.length }, (_, row) => (isDated(row) ? row : rows.length));
    return take(concat([old, constantColumn(column, lakeValue(SYNCED_AT), 1)]), places);
  });
  return { ...rows, columns: replaced };
}

export interface Burial {
  readonly files: readonly LiveFile[];
  readonly folder: string | undefined;
  readonly columns: readonly MirroredColumn[];
  /** All that the rows keep, the mirrored columns' fields included. */
  readonly fields: readonly Field[];
  /**
   * Which rows the source has lost: all, as after TRUNCATE; those whose key is not in a new copy's files; or, where there
   * is no key to tell by, only those that were marked already.
   */
  readonly lost: "all" | "marked" | { readonly key: readonly Field[]; readonly copied: (file: LiveFile) => boolean };
}

/** Under `soft_delete`, writes the lost rows of files that are about to be removed again, marked as deleted. */
export function buryRows(edit: TableEdit, { files, folder, columns, fields, lost }: Burial): Promise<void> {
  const stayed = async (rows: Batch): Promise<Set<number>> => {
    if (lost === "all") return new Set();
    if (lost === "marked") {
      const flags = columnOf(rows, deletedColumn(columns)!.field).values;
      return new Set([...flags.keys()].filter((row) => flags[row] === 0));
    }
    const hashes = hashRows(
      lost.key.map((field) => columnOf(rows, field)),
      rows.length,
    );
    return new Set((await edit.find({ fields: lost.key, hashes, within: lost.copied })).probe);
  };
  async function* batches(): AsyncIterable<Batch> {
    for (const file of files) {
      for await (const rows of edit.scan(file, fields.map(asOptional))) {
        const found = await stayed(rows);
        const others = Int32Array.from({ length: rows.length }, (_, row) => row).filter((row) => !found.has(row));
        if (others.length > 0) yield buried(takeBatch(rows, others), columns);
      }
    }
  }
  return edit.append(batches(), folder);
}
