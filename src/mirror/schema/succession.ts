import { type Field, withFreshIds } from "../../format/index.js";
import { holds, type Shape, type SourceColumn } from "../../postgres/index.js";
import { type ColumnExtent, mergeExtents } from "../model/extents.js";
import { computedSource, isComputed, isLakeColumn, lakeColumns } from "../options/lake-columns.js";
import { inKey, mappedColumns } from "../options/layout.js";
import type { TableOptions } from "../options/options.js";
import type { BoundColumn, EvolutionTerms, LakeSchema } from "./evolution.js";

/** For a table whose binding is not on record. It differs from every mask, so the values are not masked twice. */
const UNKNOWN_MASK = "unknown";

/** With no record of which fields the source fed, those that it has no column for pass for the lake's own. */
function boundByName({ fields }: LakeSchema, shape: Shape, options: TableOptions): BoundColumn[] {
  const mapped = mappedColumns(shape, options);
  return fields.flatMap(({ id, name }) => {
    const column = mapped.findLast(({ source }) => source.name === name);
    const source = column?.source ?? shape.columns.find((each) => each.name === name);
    return source ? [{ attnum: source.attnum, name, fieldId: id, ...(column?.mask && { mask: UNKNOWN_MASK }) }] : [];
  });
}

function columnsOf(shape: Shape, options: TableOptions): SourceColumn[] {
  const own = lakeColumns(options).map(({ source }) => source);
  return [...shape.columns, ...(options.compute ?? []).map(computedSource), ...own];
}

/** The column of a new source table that carries on a bound one: that of its name, unless a later one had it too. */
function heirOf(
  column: BoundColumn,
  bound: readonly BoundColumn[],
  columns: readonly SourceColumn[],
): SourceColumn | undefined {
  if (isLakeColumn(column)) return columns.find(({ attnum }) => attnum === column.attnum);
  if (isComputed(column)) return columns.find((each) => each.name === column.name && isComputed(each));
  const isOutdone = bound.some(
    (other) => other.name === column.name && other.attnum > column.attnum && !isLakeColumn(other),
  );
  return isOutdone ? undefined : columns.find((each) => each.name === column.name && !isLakeColumn(each));
}

/** The source's attnum of each field that it feeds, in the fields' order. */
function attnumsOf(fields: readonly Field[], bound: readonly BoundColumn[]): (number | undefined)[] {
  return fields.map(({ id }) => bound.find(({ fieldId, attnum }) => fieldId === id && attnum > 0)?.attnum);
}

function wasReordered({ fields, bound }: LakeSchema): boolean {
  const attnums = attnumsOf(fields, bound).filter((attnum) => attnum !== undefined);
  return attnums.some((attnum, at) => attnum < (attnums[at - 1] ?? 0));
}

/** Sorts the fields that have a rank among themselves. The others keep their places. */
function ranked(fields: readonly Field[], ranks: readonly (number | undefined)[]): Field[] {
  const sorted = fields
    .flatMap((field, at) => (ranks[at] === undefined ? [] : [{ field, rank: ranks[at] }]))
    .sort((a, b) => a.rank - b.rank);
  return fields.map((field, at) => (ranks[at] === undefined ? field : (sorted.shift()?.field ?? field)));
}

/**
 * For a new source table that carries on an old one's history: binds each field to the column that has the old one's
 * name. What users did in the lake thus lasts. A field that finds no column counts as dropped, under a negative attnum.
 */
function adopt(schema: LakeSchema, shape: Shape, options: TableOptions): LakeSchema {
  const known = schema.bound.length > 0 ? schema.bound : boundByName(schema, shape, options);
  const columns = columnsOf(shape, options);
  const attnums = new Map(known.map((column) => [column.attnum, heirOf(column, known, columns)?.attnum]));
  const bound = known
    .map((column) => ({
      ...column,
      attnum: attnums.get(column.attnum) ?? (isLakeColumn(column) ? column.attnum : -column.fieldId),
    }))
    // A column that was dropped in the lake comes back if rows are now found by it.
    .filter(({ attnum, fieldId }) => !inKey(shape, attnum) || schema.fields.some(({ id }) => id === fieldId));
  const extents = schema.extents.flatMap((extent) => {
    const attnum = attnums.get(extent.attnum);
    return attnum === undefined ? [] : [{ ...extent, attnum }];
  });
  const fields = wasReordered(schema) ? schema.fields : ranked(schema.fields, attnumsOf(schema.fields, bound));
  return { ...schema, fields, bound, extents };
}

/** The schema that a copy starts from. */
export function schemaForCopy(
  schema: LakeSchema,
  copy: { readonly shape: Shape; readonly first: boolean; readonly extents?: readonly ColumnExtent[] | undefined },
  options: TableOptions,
): LakeSchema {
  const bound = copy.first ? adopt(schema, copy.shape, options) : schema;
  return { ...bound, extents: mergeExtents(bound.extents, copy.extents) };
}

export interface InheritedSchema {
  readonly schema: LakeSchema;
  /** The predecessor's fields that no column feeds, and what they are here. */
  readonly added: readonly { readonly from: Field; readonly to: Field }[];
  /** By the attnum of a column here, the predecessor's field of that column. */
  readonly pairs: readonly { readonly attnum: number; readonly field: Field; readonly mask: string | undefined }[];
}

/** A table's schema with the renames, order, widenings and further columns of the table that had its name before. */
export function inheritSchema(
  own: LakeSchema,
  shape: Shape,
  { options, droppedColumns }: EvolutionTerms,
  predecessor: LakeSchema,
): InheritedSchema {
  const columns = columnsOf(shape, options);
  const fields = [...own.fields];
  const isFree = (name: string): boolean => !fields.some((field) => field.name.toLowerCase() === name.toLowerCase());
  const [added, pairs]: [InheritedSchema["added"][number][], InheritedSchema["pairs"][number][]] = [[], []];
  const ranks = new Map<number, number>();
  let { lastFieldId } = own;
  for (const [rank, from] of predecessor.fields.entries()) {
    const bound = predecessor.bound.find(({ fieldId }) => fieldId === from.id);
    const heir = bound && heirOf(bound, predecessor.bound, columns);
    const at = fields.findIndex(({ id }) => id === own.bound.find(({ attnum }) => attnum === heir?.attnum)?.fieldId);
    const field = fields[at];
    if (bound && heir && field) {
      const name = from.name !== bound.name && field.name === heir.name && isFree(from.name) ? from.name : field.name;
      const isWider = typeof from.type === "string" && holds(from.type, field.type);
      fields[at] = { ...field, name, type: isWider ? from.type : field.type };
      pairs.push({ attnum: heir.attnum, field: from, mask: bound.mask });
      ranks.set(field.id, rank);
    } else if (!heir && isFree(from.name) && (!bound || (droppedColumns === "keep" && !isLakeColumn(bound)))) {
      const { "initial-default": _, ...rest } = from;
      const { type, newIds } = withFreshIds(from.type, lastFieldId + 1);
      const to = { ...rest, id: lastFieldId + 1, type, required: false };
      lastFieldId += 1 + newIds.size;
      const isLast = !attnumsOf(predecessor.fields.slice(rank), predecessor.bound).some(Boolean);
      fields.splice(isLast ? fields.length : rank, 0, to);
      added.push({ from, to });
      ranks.set(to.id, rank);
    }
  }
  const order = fields.map(({ id }) => ranks.get(id));
  const schema = { ...own, fields: wasReordered(predecessor) ? ranked(fields, order) : fields, lastFieldId };
  return { schema, added, pairs };
}
