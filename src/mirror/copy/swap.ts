import { hashRows } from "../../columns/index.js";
import type { Field, PartitionSpec } from "../../format/index.js";
import type { Leaf, Shape, SourceSnapshot } from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import type { ValueReport } from "../../system-tables/index.js";
import type { DataFile, LiveFile, TableEdit } from "../../writer/index.js";
import { leafFolder, leafOfFile, type MirroredColumn } from "../layout.js";
import type { Need } from "../model/table-state.js";
import type { Entry } from "../rows/change-log.js";
import type { Draft, Target } from "../rows/draft.js";
import { carryOver, fieldsHeldBy } from "../rows/file-rewrites.js";
import { decodeCells } from "../rows/lake-columns.js";
import { buryRows, deletedColumn } from "../rows/tombstones.js";
import { leafOf } from "../schema/assessment.js";
import { mirroredColumns, type PlannedField } from "../schema/evolution.js";
import { touchedKeys } from "./touched-keys.js";

/** What was read from the source, as of one snapshot. With no leaves, it is only the table's description. */
export interface Copy extends Need {
  readonly shape: Shape;
  readonly snapshot: SourceSnapshot;
  readonly takenAtMs: number;
  /** The table has no earlier rows of this source table: it is new, or carries on a dropped one's history. */
  readonly first: boolean;
  readonly planned: readonly PlannedField[];
  /** The highest ID that the plan gave out. */
  readonly lastFieldId: number;
  readonly spec: PartitionSpec;
  readonly files: readonly DataFile[];
  readonly values: ValueReport;
  /** For a copy that was resumed: the snapshot it began under, and the rows written since, read again by key. */
  readonly resumed?: { readonly first: SourceSnapshot; readonly files: readonly DataFile[] } | undefined;
}

interface Swap {
  readonly storage: Storage;
  readonly edit: TableEdit;
  readonly target: Target;
  readonly draft: Draft;
  readonly copy: Copy;
  readonly entries: readonly Entry[];
}

export function covers(need: Pick<Need, "leaves">, leaf: number): boolean {
  return need.leaves === "all" || need.leaves.includes(leaf);
}

function among(files: readonly DataFile[]): (live: LiveFile) => boolean {
  const paths = new Set(files.map(({ path }) => path));
  return ({ file }) => paths.has(file.path);
}

/** Leaves one version of each row that was written while the copy was interrupted: the one that was read last. */
async function replaceTouchedRows(
  { storage, edit, copy, entries }: Swap,
  leaf: Leaf,
  key: readonly MirroredColumn[],
): Promise<void> {
  const fields = key.map(({ field }) => field);
  const inLeaf = ({ path }: DataFile): boolean => leafOfFile(copy.shape, path) === leaf.oid;
  const ranges = among(copy.files.filter(inLeaf));
  for await (const cells of touchedKeys(storage, entries, leaf, { first: copy.resumed!.first, last: copy.snapshot })) {
    const hashes = hashRows(
      decodeCells(key, cells).map(({ column }) => column),
      cells.rowCount,
    );
    edit.delete(await edit.find({ fields, hashes, within: ranges, all: true }));
  }
  const again = copy.resumed!.files.filter(inLeaf);
  for (const [index, file] of again.entries()) {
    edit.addFiles([file]);
    const earlier = among(again.slice(0, index));
    for await (const { columns, length } of edit.scan(edit.files().find(among([file]))!, fields)) {
      edit.delete(await edit.find({ fields, hashes: hashRows(columns, length), within: earlier, all: true }));
    }
  }
}

function lossOf(fields: readonly Field[], why: string): string[] {
  return fields.length > 0
    ? [`The values of ${fields.map(({ name }) => name).join(", ")} were not carried over, ${why}.`]
    : [];
}

/** Puts the copied rows in place of the old ones. The draft has the copy's shape already. Returns what was lost. */
export async function swapIn(swap: Swap): Promise<string[]> {
  const { edit, target, draft, copy } = swap;
  const { shape } = copy;
  const columns = mirroredColumns(draft.schema, shape, target.options);
  const copied = columns.map(({ field }) => field);
  const lakeOnly = [...draft.schema.fields.filter((field) => !copied.includes(field)), ...draft.retained];
  const isReplaced = ({ file }: LiveFile): boolean => {
    const leaf = leafOfFile(shape, file.path);
    return copy.first || (leafOf(shape, leaf) ? covers(copy, leaf) : leaf === 0 && copy.leaves === "all");
  };
  const replaced = edit.files().filter(isReplaced);
  const retyped = copied.filter(({ id }) => draft.successors.some(({ to }) => to === id));
  const losses = edit.files().length > replaced.length ? lossOf(retyped, "in the rows of departed partitions") : [];

  edit.addFiles(copy.files);
  for (const leaf of shape.leaves.filter(({ oid }) => covers(copy, oid))) {
    const key = columns.filter(({ source }) => leaf.key?.includes(source.attnum));
    if (copy.resumed) await replaceTouchedRows(swap, leaf, key);
    const inLeaf = ({ file }: LiveFile): boolean => leafOfFile(shape, file.path) === leaf.oid;
    const old = copy.first ? [] : replaced.filter(inLeaf);
    const fields = await fieldsHeldBy(edit, old, lakeOnly);
    const folder = leafFolder(shape, leaf.oid);
    const fresh = among([...copy.files, ...(copy.resumed?.files ?? [])]);
    const keyFields = key.map(({ field }) => field);
    const isStable = key.length > 0 && !keyFields.some((field) => retyped.includes(field));
    if (deletedColumn(columns) && old.length > 0) {
      const lost = isStable ? { key: keyFields, copied: (live: LiveFile) => fresh(live) && inLeaf(live) } : "marked";
      const fileCount = edit.files().length;
      await buryRows(edit, { files: old, folder, columns, fields: [...copied, ...fields], lost });
      if (edit.files().length > fileCount) losses.push(...lossOf(retyped, "in soft-deleted rows"));
    }
    if (fields.length === 0) continue;
    if (!isStable) losses.push(...lossOf(fields, "since the table has no key that stayed the same"));
    else
      await carryOver(
        edit,
        { files: edit.files().filter(fresh).filter(inLeaf), folder, kept: copied },
        { files: old, key: keyFields, fields },
      );
  }
  edit.removeFiles(among(replaced.map(({ file }) => file)));
  return [...new Set(losses)];
}
