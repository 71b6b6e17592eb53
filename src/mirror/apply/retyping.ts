import type { Batch } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import { OID, type Shape } from "../../postgres/index.js";
import type { ValueLog } from "../../system-tables/index.js";
import type { LiveFile, TableEdit } from "../../writer/index.js";
import { populatedFields } from "../../writer/index.js";
import { inKey, leafFolder, type MirroredColumn } from "../options/layout.js";
import type { LakeSchema } from "../schema/evolution.js";
import type { Entry } from "./change-log.js";
import { type Conversion, type ConversionTerms, convertRows } from "./conversion.js";
import { rewriteFiles } from "./file-rewrites.js";
import { byLeaf, type Copy } from "./swap.js";
import { deletedColumn } from "./tombstones.js";

const ZONED_AND_NOT: readonly number[] = [OID.timestamp, OID.timestamptz];

/** Whether the trigger tells that the column came by the copy's type through nothing but a cast. */
function wasCast({ attnum, type }: MirroredColumn["source"], before: Shape, entries: readonly Entry[]): boolean {
  const typeIn = (shape: Shape): MirroredColumn["source"]["type"] | undefined =>
    shape.columns.find((column) => column.attnum === attnum)?.type;
  const change = entries.find((entry) => entry.kind === "shape" && typeIn(entry.shape)?.sql !== typeIn(before)?.sql);
  if (change?.kind !== "shape" || (change.rewrite ?? "plain") !== "plain" || typeIn(change.shape)?.sql !== type.sql)
    return false;
  // That cast depends on the migration's time zone. Postgres rewrites the table for it unless the zone is UTC.
  const changesZone = type.baseOid !== typeIn(before)?.baseOid && ZONED_AND_NOT.includes(typeIn(before)?.baseOid ?? 0);
  return !(changesZone && ZONED_AND_NOT.includes(type.baseOid) && change.rewrite);
}

/** The columns that a copy gives new fields. `old` is the table before it, bound to the copy's attnums. */
export function conversionsFor(
  copy: Copy,
  old: { readonly schema: LakeSchema; readonly shape: Shape },
  columns: readonly MirroredColumn[],
  entries: readonly Entry[],
): Conversion[] {
  return columns.flatMap((to) => {
    const { attnum } = to.source;
    const bound = old.schema.bound.find((column) => column.attnum === attnum);
    const from = old.schema.fields.find(({ id }) => id === bound?.fieldId);
    if (!from || from.id === to.field.id) return [];
    const fromType = copy.first ? undefined : old.shape.columns.find((column) => column.attnum === attnum)?.type;
    // A key is cast in any case, as the best way to find its row again.
    const isCast =
      !fromType ||
      fromType.sql === to.source.type.sql ||
      inKey(copy.shape, attnum) ||
      wasCast(to.source, old.shape, entries);
    return [{ from, fromType, fromMask: bound?.mask, to, isCast }];
  });
}

export interface Retyping extends ConversionTerms {
  readonly edit: TableEdit;
  readonly shape: Shape;
  readonly columns: readonly MirroredColumn[];
  /** The table's fields, and those that only its versions show. */
  readonly fields: readonly Field[];
  readonly retained: readonly Field[];
  readonly conversions: readonly Conversion[];
  readonly log: ValueLog;
  /** Whether the copy brings the file's rows anew, but for soft-deleted ones. */
  isReplaced(file: LiveFile): boolean;
}

/** Writes the files again with the columns' new fields. Returns the columns in which a value became NULL. */
export async function retypeFiles(retyping: Retyping, all: readonly LiveFile[]): Promise<Set<MirroredColumn>> {
  const { edit, shape, columns, conversions, log } = retyping;
  const incomplete = new Set(conversions.filter(({ fromMask }) => fromMask).map(({ to }) => to));
  const others = retyping.fields.filter(({ id }) => !conversions.some(({ to }) => to.field.id === id));
  const key = columns.filter(({ source }) => inKey(shape, source.attnum));
  const flag = deletedColumn(columns);
  for (const [leaf, files] of byLeaf(shape, all)) {
    const kept = [...others, ...(await populatedFields(edit, files, retyping.retained))];
    const fields = [...kept, ...conversions.map(({ to }) => to.field)].map(asOptional);
    const isReplaced = files.every(retyping.isReplaced);
    const retyped = async (rows: Batch): Promise<Batch> => {
      const converted = await convertRows(rows, conversions, retyping);
      const values = [...rows.columns.slice(0, kept.length), ...converted.map(({ column }) => column)];
      const valuesOf = ({ field }: MirroredColumn): Batch["columns"][number] =>
        values[fields.findIndex(({ id }) => id === field.id)]!;
      const stays = ({ row }: { row: number }): boolean => !isReplaced || (flag && valuesOf(flag).values[row]) === 1;
      for (const [at, { to }] of conversions.entries())
        if (converted[at]!.column.nullCount > rows.columns[kept.length + at]!.nullCount) incomplete.add(to);
      const keyOnly = key.filter(({ field }) => !conversions.some(({ to }) => to.field.id === field.id));
      await log.record(
        [...keyOnly, ...conversions.map(({ to }) => to)],
        [
          ...keyOnly.map((column) => ({ column: valuesOf(column), rejects: [] })),
          ...converted.map(({ column, rejects }) => ({ column, rejects: rejects.filter(stays) })),
        ],
        key.map(({ source }) => source.attnum),
      );
      return { fields, columns: values, length: rows.length };
    };
    const read = [...kept, ...conversions.map(({ from }) => from)];
    await rewriteFiles(edit, { files, folder: leafFolder(shape, leaf), kept: read }, retyped);
  }
  return incomplete;
}
