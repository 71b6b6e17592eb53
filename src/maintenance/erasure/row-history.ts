import { isLakeError } from "../../base/index.js";
import type { StoredTable } from "../../catalog/index.js";
import { hashRows } from "../../columns/index.js";
import { currentSchema } from "../../format/index.js";
import {
  asHistory,
  fieldsWith,
  firstSeq,
  type History,
  type KeyPeriod,
  OP,
  SEQ,
  type StoredHistory,
  seqAt,
} from "../../history/index.js";
import type { TableEdit } from "../../writer/index.js";
import { deleteFromHistory } from "../history-retention.js";
import { type Job, loadTable, openEdit } from "../job.js";

/** The job's history and its table, as one commit left them. Undefined for any other table. */
async function loadBoth(job: Job): Promise<[StoredHistory, StoredTable] | undefined> {
  for (;;) {
    const stored = asHistory(await loadTable(job));
    const table = stored && (await job.catalog.findTableById(stored.history.table));
    if (!table) return undefined;
    if (stored.metadataLocation === (await loadTable(job)).metadataLocation) return [stored, table];
  }
}

/** Whether the table can tell which of a period's rows it still has. If not, none of them can be shown to be alive. */
function isComparable({ key }: KeyPeriod, { metadata }: StoredTable): boolean {
  return fieldsWith(currentSchema(metadata).fields, key).length === key.length;
}

/** Deletes every change of the rows that the table has no more. */
async function deleteGone(
  marked: TableEdit,
  { periods, columns }: History,
  table: StoredTable,
  rows: TableEdit,
): Promise<void> {
  for (const [index, period] of periods.entries()) {
    const fields = fieldsWith(currentSchema(table.metadata).fields, period.key.length > 0 ? period.key : columns);
    const held = fields.map(({ id, name, type }) => ({ id, name, type, required: false }));
    const end = periods[index + 1]?.seq ?? Number.POSITIVE_INFINITY;
    for (const live of marked.files()) {
      for await (const { columns: values, length, positions } of marked.scan(live, [SEQ, ...held])) {
        const [seqs, ...keys] = values;
        const hashes = hashRows(keys, length);
        const hashAt = (row: number): string => `${hashes[3 * row]} ${hashes[3 * row + 1]} ${hashes[3 * row + 2]}`;
        const found = isComparable(period, table) ? (await rows.find({ fields, hashes, all: true })).probe : [];
        const alive = new Set(Array.from(found, hashAt));
        const isGone = (row: number): boolean =>
          seqAt(seqs!, row) >= period.seq && seqAt(seqs!, row) < end && !alive.has(hashAt(row));
        marked.deleteAt(
          live.file.path,
          positions.filter((_, row) => isGone(row)),
        );
      }
    }
  }
}

/** The changes that show what the condition asks for. A delete's NULLs are no values, so it goes only with its key. */
async function matchingChanges(
  job: Job,
  stored: StoredHistory,
  { name }: StoredTable,
  condition: string,
): Promise<ReadonlyMap<string, ArrayLike<number>>> {
  const isKeyed = stored.history.periods.at(-1)?.key.length;
  const search = { condition: isKeyed ? `(${condition}\n) AND ${OP.name} <> 'delete'` : condition };
  // It has passed on the table, so it names a column that only the table has, and the keys have to do.
  return job.locate({ ...stored, name }, search).catch((error: unknown) => {
    if (isLakeError(error, "invalid", "not-found")) return new Map();
    throw error;
  });
}

/** In a history, deletes the changes of the rows that its table has no more, and those that the condition matches. */
export async function deleteErasedRows(job: Job, condition?: string): Promise<void> {
  const both = await loadBoth(job);
  if (!both) return;
  const [stored, table] = both;
  const { history, metadata } = stored;
  const marked = await openEdit(job, stored);
  const before = marked.files().map(({ file }) => file.path);
  await deleteGone(marked, history, table, await openEdit({ ...job, copiesImports: true }, table));
  for (const [path, positions] of condition ? await matchingChanges(job, stored, table, condition) : [])
    marked.deleteAt(path, positions);
  const lost = history.periods.findLastIndex((period) => !isComparable(period, table));
  const sinceSeq = history.periods[lost + 1]?.seq ?? history.lastSeq + 1;
  await deleteFromHistory(job, marked, before, sinceSeq > firstSeq(history, metadata) ? sinceSeq : undefined);
}
