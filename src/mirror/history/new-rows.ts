import { type Batch, hashRows, valuesOf } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { type Identity, OP, OPS, SEQ, seqAt } from "../../history/index.js";
import type { DataFile, LiveFile, TableEdit, TableIO } from "../../writer/index.js";
import { rewriteFiles } from "../apply/file-rewrites.js";
import {
  batchOf,
  type Changes,
  COPIED,
  columnsOf,
  DELETED,
  INSERTED,
  placesWhere,
  takeChanges,
  UPDATED,
} from "./changes.js";

const NOTHING = -1;

/** What two changes of one key come to. */
function netOp(first: number, second: number): number {
  const wasAbsent = first === INSERTED || first === COPIED;
  if (second === DELETED) return wasAbsent ? NOTHING : DELETED;
  return wasAbsent ? first : second === COPIED ? COPIED : UPDATED;
}

/**
 * The rows that one replay adds to a history. A transaction can come in parts, as when it is large or has a TRUNCATE or
 * a migration in it. Each part is then netted with those before it.
 */
export class NewRows {
  private readonly io: TableIO;
  private readonly edit: TableEdit;
  /** By leaf, the latest transaction that has rows. Undefined stands for all leaves. */
  private readonly latest = new Map<number | undefined, number>();
  private readonly paths = new Set<string>();

  /** The edit is of an empty table at the history's location. */
  constructor(io: TableIO, edit: TableEdit) {
    this.io = io;
    this.edit = edit;
  }

  get lastSeq(): number {
    return Math.max(0, ...this.latest.values());
  }

  async add(
    all: AsyncIterable<Changes>,
    fields: readonly Field[],
    identity: Omit<Identity, "fromSeq">,
    leaf?: number,
  ): Promise<void> {
    const { edit, latest } = this;
    const begun = leaf === undefined ? this.lastSeq : Math.max(latest.get(leaf) ?? 0, latest.get(undefined) ?? 0);
    let last = latest.get(leaf) ?? 0;
    const netted = (changes: Changes): Promise<Changes> => this.netted(changes, identity, begun);
    async function* batches(): AsyncIterable<Batch> {
      for await (const changes of all) {
        for (const { seq } of changes.stamps) if (seq > last) last = seq;
        yield batchOf(await netted(changes), fields);
      }
    }
    await edit.append(batches());
    latest.set(leaf, last);
    for (const { file } of edit.files()) this.paths.add(file.path);
  }

  /** Takes back the rows of one transaction. */
  async remove(seq: number): Promise<void> {
    for (const live of this.edit.files()) {
      for await (const { columns, positions } of this.edit.scan(live, [SEQ])) {
        const own = positions.filter((_, row) => seqAt(columns[0]!, row) === seq);
        this.edit.deleteAt(live.file.path, own);
      }
    }
  }

  /** Takes back the values of all fields but these. */
  keepOnly(fields: readonly Field[]): Promise<void> {
    return this.rewrite(this.edit.files(), fields);
  }

  /** None of the files has a deleted row, so that they make a plain append. */
  async files(fields: readonly Field[]): Promise<DataFile[]> {
    const { edit } = this;
    const thinned = edit.files().filter(({ deleted }) => deleted);
    await this.rewrite(thinned, fields);
    return edit.files().map(({ file }) => file);
  }

  discard(): Promise<void> {
    return this.edit.discard();
  }

  /** Also deletes the files that are no longer in use. */
  private async rewrite(files: readonly LiveFile[], kept: readonly Field[]): Promise<void> {
    const { edit, paths } = this;
    if (files.length > 0) await rewriteFiles(edit, { files, folder: undefined, kept }, async (rows) => rows);
    const live = edit.files().map(({ file }) => file.path);
    for (const path of live) paths.delete(path);
    for (const path of paths) await this.io.storage.delete(path);
    paths.clear();
    for (const path of live) paths.add(path);
  }

  private async netted(changes: Changes, identity: Omit<Identity, "fromSeq">, begun: number): Promise<Changes> {
    const { edit } = this;
    const { ops, stamps } = changes;
    if (!stamps.some(({ seq }) => seq <= begun)) return changes;
    const places = placesWhere(ops.length, (row) => stamps[row]!.seq <= begun);
    const later = takeChanges(changes, places);
    // Without a key, a row meets only its opposite.
    const fields = [...identity.fields, SEQ, ...(identity.isKey ? [] : [OP])];
    const sought = { ...later, ops: later.ops.map((op) => (op === DELETED ? INSERTED : DELETED)) };
    const matches = await edit.find({ fields, hashes: hashRows(columnsOf(sought, fields), places.length) });
    const [earlier] = await edit.read(matches, [OP]);
    for (const [match, name] of valuesOf(earlier!).entries()) {
      const row = places[matches.probe[match]!]!;
      ops[row] = identity.isKey ? netOp(OPS.indexOf(name as (typeof OPS)[number]), ops[row]!) : NOTHING;
    }
    edit.delete(matches);
    return takeChanges(
      changes,
      placesWhere(ops.length, (row) => ops[row] !== NOTHING),
    );
  }
}
