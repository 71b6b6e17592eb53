import { type Column, hashRows, takeBatch, wordsOf } from "../columns/index.js";
import { selectMatches, type TableEdit } from "../writer/index.js";
import { OP, SEQ } from "./columns.js";
import type { Identity } from "./description.js";

const DELETE_INITIAL = "d".charCodeAt(0);

export function seqAt(column: Column, row: number): number {
  const words = wordsOf(column.values);
  return words[2 * row + 1]! * 2 ** 32 + (words[2 * row]! >>> 0);
}

export function isDelete({ values, offsets }: Column, row: number): boolean {
  return values[offsets![row]!] === DELETE_INITIAL;
}

/** Of the rows of one identity, those that the table has after all of them. */
function standing(rows: readonly number[], ops: Column, seqs: Column, isKey: boolean): number[] {
  const newestFirst = rows.toSorted((a, b) => seqAt(seqs, b) - seqAt(seqs, a));
  if (isKey) return newestFirst.slice(0, 1).filter((row) => !isDelete(ops, row));
  const added = newestFirst.filter((row) => !isDelete(ops, row));
  return added.slice(0, Math.max(0, 2 * added.length - rows.length));
}

/**
 * Of a history's rows up to `seq`, deletes all but those that the table had then. It holds the changes of one row
 * group's keys at a time.
 */
export async function deleteSuperseded(
  edit: TableEdit,
  { fromSeq, isKey, fields }: Identity,
  seq: number,
  signal: AbortSignal,
): Promise<void> {
  for (const live of edit.files()) {
    for await (const { columns, positions } of edit.scan(live, [SEQ])) {
      const earlier = positions.filter((_, row) => seqAt(columns[0]!, row) < fromSeq);
      if (earlier.length > 0) edit.deleteAt(live.file.path, earlier);
    }
  }
  for (const live of edit.files()) {
    for await (const batch of edit.scan(live, [SEQ, ...fields])) {
      signal.throwIfAborted();
      const due = Int32Array.from(batch.positions.keys()).filter((row) => seqAt(batch.columns[0]!, row) <= seq);
      const hashes = hashRows(takeBatch(batch, due).columns.slice(1), due.length);
      const matches = await edit.find({ fields, hashes, all: true });
      const [ops, seqs] = (await edit.read(matches, [OP, SEQ])) as [Column, Column];
      const superseded: number[] = [];
      for (let match = 0; match < matches.length; ) {
        const rows: number[] = [];
        for (const probe = matches.probe[match]; matches.probe[match] === probe; match++)
          if (seqAt(seqs, match) <= seq) rows.push(match);
        const kept = new Set(standing(rows, ops, seqs, isKey));
        for (const row of rows) if (!kept.has(row)) superseded.push(row);
      }
      edit.delete(selectMatches(matches, superseded));
    }
  }
}
