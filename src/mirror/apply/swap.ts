import type { MirrorBinding } from "../../catalog/index.js";
import { hashRows } from "../../columns/index.js";
import type { Field, PartitionSpec, TableMetadata } from "../../format/index.js";
import type { Leaf, Shape, SourceSnapshot } from "../../postgres/index.js";
import type { ValueLog, ValueReport } from "../../system-tables/index.js";
import type { DataFile, LiveFile, TableEdit, TableIO } from "../../writer/index.js";
import { among, populatedFields } from "../../writer/index.js";
import type { Need } from "../model/table-state.js";
import { isLakeColumn } from "../options/lake-columns.js";
import { leafFolder, leafOfFile, type MirroredColumn, NO_LEAF } from "../options/layout.js";
import { leafOf } from "../schema/assessment.js";
import { type LakeSchema, mirroredColumns, type PlannedField, unfedFields } from "../schema/evolution.js";
import type { Stages } from "../schema/stages.js";
import { decodeCells } from "./cells.js";
import type { Entry } from "./change-log.js";
import type { ConversionTerms } from "./conversion.js";
import type { Draft, Target } from "./draft.js";
import { carryOver, rewriteFiles } from "./file-rewrites.js";
import { boundsOfFiles, dropSuperseded, keyFields, overlapping, type RowKey, rowKey } from "./kept-rows.js";
import { buryRows, deletedColumn } from "./tombstones.js";
import { touchedKeys } from "./touched-keys.js";

/** What was read from the source, as of one snapshot. With no leaves, it is only the table's description. */
export interface Copy extends Need {
  readonly shape: Shape;
  readonly snapshot: SourceSnapshot;
  readonly takenAtMs: number;
  /** The same by the source's clock, for a copy that is to be committed. */
  readonly sourceTimeUs?: number;
  /** The table has no earlier rows of this source table: it is new, or carries on a dropped one's history. */
  readonly first: boolean;
  readonly planned: readonly PlannedField[];
  /** The highest ID that the plan gave out. */
  readonly lastFieldId: number;
  readonly spec: PartitionSpec;
  /** Set if a column takes another field. */
  readonly stages?: Stages | undefined;
  /** The fields of old versions that its files have values for. */
  readonly former?: readonly Field[] | undefined;
  readonly files: readonly DataFile[];
  readonly values: ValueReport;
  readonly predecessor?: Predecessor | undefined;
  /** For a copy that was resumed: the snapshot it began under, and the rows written since, read again by key. */
  readonly resumed?: { readonly first: SourceSnapshot; readonly files: readonly DataFile[] } | undefined;
}

/** The lake table that `Need.inherits` names. */
export interface Predecessor {
  readonly metadata: TableMetadata;
  readonly schema: LakeSchema;
  readonly binding: MirrorBinding;
}

export interface SwapTerms extends ConversionTerms {
  readonly io: TableIO;
  readonly edit: TableEdit;
  readonly target: Target;
  readonly log: ValueLog;
}

interface Swap extends SwapTerms {
  readonly draft: Draft;
  readonly copy: Copy;
  readonly entries: readonly Entry[];
  /** The old files that the copy takes the place of. */
  readonly replaced: readonly LiveFile[];
  /** The columns whose values in the old rows can be held against the copy's. */
  readonly comparable: readonly MirroredColumn[];
  /** The attnums of the key that the old rows had. */
  readonly formerKey: readonly number[];
}

export function covers(need: Pick<Need, "leaves">, leaf: number): boolean {
  return need.leaves === "all" || need.leaves.includes(leaf);
}

/** Whether the table is still the one whose partitions these were. Another database's have other oids. */
function hasAnyOf(shape: Shape, leaves: readonly number[], newerThan = 0): boolean {
  return shape.leaves.some(({ oid }) => oid > newerThan && leaves.includes(oid));
}

function formerLeaves(edit: TableEdit, { formerBinding }: Target, shape: Shape): readonly number[] {
  return formerBinding?.leaves ?? edit.files().map(({ file }) => leafOfFile(shape, file.path));
}

/** The files whose rows the copy takes the place of. The others are of partitions that it left alone, or that are gone. */
export function replacedFiles(edit: TableEdit, target: Target, copy: Copy): LiveFile[] {
  const { shape } = copy;
  const former = formerLeaves(edit, target, shape);
  const isSameTable = !copy.first || hasAnyOf(shape, former);
  return edit.files().filter(({ file }) => {
    const leaf = leafOfFile(shape, file.path);
    if (leaf === 0 || shape.kind !== "partitioned") return covers(copy, leaf);
    if (isSameTable && leafOf(shape, leaf)) return covers(copy, leaf);
    // One that went while no mirror ran was dropped if a newer one is left. Otherwise the source has gone back in time.
    return copy.first && former.includes(leaf) && !hasAnyOf(shape, former, leaf);
  });
}

/** Kept rows of another table's partitions leave their folders, whose oids may come to mean one of this table's. */
async function setApart({ edit, target, draft, copy }: Swap, kept: readonly LiveFile[]): Promise<void> {
  const { shape } = copy;
  const files = kept.filter(({ file }) => leafOfFile(shape, file.path) !== NO_LEAF);
  if (!copy.first || files.length === 0 || hasAnyOf(shape, formerLeaves(edit, target, shape))) return;
  const fields = [...draft.schema.fields, ...(await populatedFields(edit, files, draft.retained))];
  await rewriteFiles(edit, { files, folder: leafFolder(shape, NO_LEAF), kept: fields }, async (rows) => rows);
}

/** Leaves one version of each row that was written while the copy was interrupted: the one that was read last. */
async function replaceTouchedRows(
  { io, edit, copy, entries }: Swap,
  resumed: NonNullable<Copy["resumed"]>,
  leaf: Leaf,
  key: readonly MirroredColumn[],
): Promise<void> {
  const fields = key.map(({ field }) => field);
  const inLeaf = ({ path }: DataFile): boolean => leafOfFile(copy.shape, path) === leaf.oid;
  const amongFiles = (files: readonly DataFile[]): ((live: LiveFile) => boolean) =>
    among(files.map((file) => ({ file })));
  const ranges = amongFiles(copy.files.filter(inLeaf));
  for await (const cells of touchedKeys(io.storage, entries, leaf, { first: resumed.first, last: copy.snapshot })) {
    const hashes = hashRows(
      decodeCells(key, cells).map(({ column }) => column),
      cells.rowCount,
    );
    edit.delete(await edit.find({ fields, hashes, within: ranges, all: true }));
  }
  const again = resumed.files.filter(inLeaf);
  for (const [index, file] of again.entries()) {
    edit.addFiles([file]);
    const earlier = amongFiles(again.slice(0, index));
    for await (const { columns, length } of edit.scan(edit.files().find(amongFiles([file]))!, fields)) {
      edit.delete(await edit.find({ fields, hashes: hashRows(columns, length), within: earlier, all: true }));
    }
  }
}

/** What tells which copied row an old one has become: the key, or else the former key, or else all that both have. */
function commonKey({ copy, comparable, formerKey }: Swap, leaf: Leaf | undefined): RowKey {
  const key = rowKey(copy.shape.primaryKey ?? leaf?.key, comparable);
  return key.isUnique ? key : rowKey(formerKey, comparable);
}

/** Of the files, those that may have a row with the key of one of the leaf's. A partition's own key holds only in it. */
function sharingKeys({ copy: { shape } }: Swap, leaf: Leaf | undefined, files: readonly LiveFile[]): LiveFile[] {
  const hasOwnKey = shape.kind === "partitioned" && !shape.primaryKey && leaf?.key !== undefined;
  const isOther = (oid: number): boolean => oid !== leaf?.oid && leafOf(shape, oid) !== undefined;
  return files.filter(({ file }) => !(hasOwnKey && isOther(leafOfFile(shape, file.path))));
}

/** Under `soft_delete`, the old rows that the source no longer has stay, marked. */
async function buryLostRows(swap: Swap, columns: readonly MirroredColumn[], fresh: readonly LiveFile[]): Promise<void> {
  const { edit, draft, copy, replaced } = swap;
  const { shape } = copy;
  for (const [oid, files] of byLeaf(shape, replaced)) {
    const leaf = leafOf(shape, oid);
    const key = commonKey(swap, leaf ?? shape.leaves[0]);
    const unfed = await populatedFields(edit, files, unfedFields(draft.schema, columns, draft.retained));
    await buryRows(edit, {
      files,
      folder: leafFolder(shape, leaf && !copy.first ? oid : NO_LEAF),
      columns,
      fields: [...columns.map(({ field }) => field), ...unfed],
      lost: key.isUnique ? { key: keyFields(key), copied: among(sharingKeys(swap, leaf, fresh)) } : "marked",
    });
  }
}

export function byLeaf(shape: Shape, files: readonly LiveFile[]): Map<number, LiveFile[]> {
  const groups = new Map<number, LiveFile[]>();
  for (const live of files) {
    const leaf = leafOfFile(shape, live.file.path);
    if (!groups.get(leaf)?.push(live)) groups.set(leaf, [live]);
  }
  return groups;
}

/** Puts the copied rows in place of the old ones. The draft has the copy's shape already. Returns what was lost. */
export async function swapIn(swap: Swap): Promise<string[]> {
  const { edit, target, draft, copy, replaced } = swap;
  const { shape, resumed } = copy;
  const columns = mirroredColumns(draft.schema, shape, target.options);
  const isReplaced = among(replaced);
  const isKept = (live: LiveFile): boolean =>
    !isReplaced(live) && (copy.first || !leafOf(shape, leafOfFile(shape, live.file.path)));
  await setApart(swap, edit.files().filter(isKept));
  const kept = edit.files().filter(isKept);

  edit.addFiles(copy.files);
  for (const leaf of shape.leaves.filter(({ oid }) => covers(copy, oid))) {
    const key = columns.filter(({ source }) => leaf.key?.includes(source.attnum));
    if (resumed) await replaceTouchedRows(swap, resumed, leaf, key);
  }
  const fresh = edit.files().filter(among([...copy.files, ...(resumed?.files ?? [])].map((file) => ({ file }))));
  if (deletedColumn(columns)) await buryLostRows(swap, columns, fresh);

  const tableKey = rowKey(shape.primaryKey, columns);
  const lost = new Set<Field>();
  const { former = [] } = copy;
  const uncopied = unfedFields(draft.schema, columns, draft.retained).filter((a) => !former.some((b) => a.id === b.id));
  const unfed = await populatedFields(edit, [...replaced, ...kept], uncopied);
  for (const [oid, files] of byLeaf(shape, fresh)) {
    const leaf = leafOf(shape, oid);
    const key = commonKey(swap, leaf);
    const fields = keyFields(key);
    const candidates =
      unfed.length > 0 ? [...sharingKeys(swap, leaf, replaced), ...(shape.primaryKey ? kept : [])] : [];
    const old = overlapping(candidates, fields, boundsOfFiles(fields, files));
    const held = await populatedFields(edit, old, unfed);
    // Rows that had no key may stand in for each other. Those that had one may not.
    const isComparable =
      key.isUnique || (swap.formerKey.length === 0 && key.columns.some(({ source }) => !isLakeColumn(source)));
    if (!isComparable) for (const field of held) lost.add(field);
    else if (held.length > 0) {
      const rewrite = {
        files,
        folder: leafFolder(shape, oid),
        kept: [...columns.map(({ field }) => field), ...former],
      };
      await carryOver(edit, rewrite, { files: old, key: fields, fields: held, usesUp: !key.isUnique });
    }
    // The copy's own files can still be read after they have been rewritten.
    await dropSuperseded(edit, tableKey, kept, files);
  }
  edit.removeFiles(isReplaced);
  const names = [...lost].map(({ name }) => name).join(", ");
  return lost.size === 0
    ? []
    : [
        `The values of ${names} were not carried over, since no column of the new rows tells which old row each one was.`,
      ];
}
