import type { MirrorBinding, StoredTable, Successor } from "../../catalog/index.js";
import { currentSchema, type Field, isList, type Type } from "../../format/index.js";
import { holds, type Shape } from "../../postgres/index.js";
import type { ColumnExtent } from "../model/extents.js";
import { isComputed, isLakeColumn } from "../options/lake-columns.js";
import { type MappedColumn, type MirroredColumn, mappedColumns } from "../options/layout.js";
import type { TableOptions } from "../options/options.js";

export type BoundColumn = MirrorBinding["columns"][number];

/**
 * A lake table's fields, and which source column feeds which. What users did in the lake shows as the difference: a
 * field under another name than its column's was renamed, a bound field that is absent was dropped, and a field that is
 * not bound is the lake's own.
 */
export interface LakeSchema {
  readonly fields: readonly Field[];
  readonly bound: readonly BoundColumn[];
  readonly extents: readonly ColumnExtent[];
  readonly lastFieldId: number;
}

/** A field that a copy's files have already been written with. */
export interface PlannedField {
  readonly attnum: number;
  readonly id: number;
  readonly type: Type;
}

export interface EvolutionTerms {
  readonly options: TableOptions;
  readonly droppedColumns: "drop" | "keep";
  readonly planned?: readonly PlannedField[] | undefined;
}

export interface Evolution {
  readonly schema: LakeSchema;
  readonly successors: readonly Successor[];
  readonly warnings: readonly string[];
}

export const EMPTY_SCHEMA: LakeSchema = { fields: [], bound: [], extents: [], lastFieldId: 0 };

export function lakeSchemaOf({ metadata, model }: Pick<StoredTable, "metadata" | "model">): LakeSchema {
  const binding = model.mirror ?? model.formerMirror;
  return {
    fields: currentSchema(metadata).fields,
    bound: binding?.columns ?? [],
    extents: binding?.extents ?? [],
    lastFieldId: metadata["last-column-id"],
  };
}

/** The source columns that have a field, in the source's order. */
export function mirroredColumns(schema: LakeSchema, shape: Shape, options: TableOptions): MirroredColumn[] {
  const fields = new Map(schema.fields.map((field) => [field.id, field]));
  const byAttnum = new Map(schema.bound.map(({ attnum, fieldId }) => [attnum, fields.get(fieldId)]));
  return mappedColumns(shape, options, schema.extents).flatMap(({ lakeType: _, ...column }) => {
    const field = byAttnum.get(column.source.attnum);
    return field ? [{ ...column, field }] : [];
  });
}

/** The fields that none of these columns fills: the lake's own, dropped ones that stay, and those that versions show. */
export function unfedFields(
  { fields }: LakeSchema,
  columns: readonly MirroredColumn[],
  retained: readonly Field[],
): Field[] {
  const fed = new Set(columns.map(({ field }) => field.id));
  return [...fields, ...retained].filter(({ id }) => !fed.has(id));
}

/** The fields that an evolution leaves to the older versions: dropped ones, and old types that are cast back. */
export function retainedBy(before: LakeSchema, { schema, successors }: Omit<Evolution, "warnings">): Field[] {
  const isGone = (id: number): boolean => !schema.fields.some((field) => field.id === id);
  return before.fields.filter(({ id }) => isGone(id) && successors.every((each) => each.from !== id || each.castsBack));
}

function widened(current: Type, wanted: Type): Type {
  return isList(current) && isList(wanted) ? { ...current, element: wanted.element } : wanted;
}

/**
 * Names that users chose stay, and Iceberg calls a list's element `list.element`. A column that would take one gets a
 * suffix.
 */
function withDistinctNames(fields: readonly Field[], fromSource: ReadonlySet<Field>): Field[] {
  const chosen = new Set(fields.filter((field) => !fromSource.has(field)).map(({ name }) => name));
  for (const { name, type } of fields) if (isList(type)) chosen.add(`${name}.element`);
  const taken = new Set(fields.map(({ name }) => name));
  return fields.map((field) => {
    if (!fromSource.has(field) || !chosen.has(field.name)) return field;
    let suffix = 2;
    while (taken.has(`${field.name}_${suffix}`)) suffix++;
    taken.add(`${field.name}_${suffix}`);
    return { ...field, name: `${field.name}_${suffix}` };
  });
}

/**
 * The lake's schema once the source has this shape. A type that Iceberg cannot promote to gets a new field, which only a
 * copy can fill. No field becomes required here: that depends on the rows.
 */
export function evolve(schema: LakeSchema, shape: Shape, terms: EvolutionTerms): Evolution {
  let { lastFieldId } = schema;
  const successors: Successor[] = [];
  const columns = new Map(
    mappedColumns(shape, terms.options, schema.extents).map((column) => [column.source.attnum, column]),
  );
  const bound = new Map(schema.bound.map((column) => [column.attnum, column]));
  const attnums = new Map(schema.bound.map(({ attnum, fieldId }) => [fieldId, attnum]));
  const fromSource = new Set<Field>();

  const identify = ({ source, lakeType, maskId }: MappedColumn, field?: Field): Pick<Field, "id" | "type"> => {
    const planned = terms.planned?.find(({ attnum }) => attnum === source.attnum);
    if (planned) return planned;
    // Rows that no copy replaces must not go on showing what a new mask hides.
    const old = bound.get(source.attnum)?.mask === maskId ? field : undefined;
    if (old && holds(old.type, lakeType)) return old;
    if (old && holds(lakeType, old.type)) return { id: old.id, type: widened(old.type, lakeType) };
    const id = ++lastFieldId;
    return { id, type: isList(lakeType) ? { ...lakeType, "element-id": ++lastFieldId } : lakeType };
  };
  const follow = (column: MappedColumn, old?: Field): Field => {
    const { attnum, name, notNull, comment } = column.source;
    const { id, type } = identify(column, old);
    const isClear = !column.maskId && !bound.get(attnum)?.mask;
    if (old && old.id !== id) successors.push({ from: old.id, to: id, ...(isClear && { castsBack: true }) });
    const renamedInLake = old !== undefined && old.name !== bound.get(attnum)?.name;
    const { doc: _, ...kept } = old?.id === id ? old : { doc: undefined, required: false };
    const field = {
      ...kept,
      id,
      name: renamedInLake ? old.name : name,
      required: kept.required && notNull,
      type,
      ...(comment && { doc: comment }),
    };
    if (!renamedInLake && !isLakeColumn(column.source) && !column.isComputed) fromSource.add(field);
    bound.set(attnum, { attnum, name, fieldId: id, ...(column.maskId && { mask: column.maskId }) });
    attnums.set(id, attnum);
    return field;
  };

  const fields = schema.fields.flatMap((field): Field[] => {
    if (!attnums.has(field.id)) return [field];
    const attnum = attnums.get(field.id)!;
    const column = columns.get(attnum);
    if (column) return [follow(column, field)];
    const isLeftOut =
      isLakeColumn({ attnum }) || isComputed({ attnum }) || shape.columns.some((source) => source.attnum === attnum);
    return terms.droppedColumns === "keep" && !isLeftOut ? [{ ...field, required: false }] : [];
  });
  for (const column of columns.values()) {
    const { attnum } = column.source;
    if (bound.has(attnum)) continue;
    // A new column comes after the source's others, and one that was left out until now takes its place among them.
    const next = fields.findIndex(({ id }) => (attnums.get(id) ?? 0) > attnum);
    fields.splice(next < 0 ? fields.length : next, 0, follow(column));
  }
  const present = new Set(fields.map(({ id }) => id));
  const stillBound = [...bound.values()].filter(({ attnum, fieldId }) => columns.has(attnum) || present.has(fieldId));
  const distinct = withDistinctNames(fields, fromSource);
  const warnings = distinct.flatMap(({ name }, at) =>
    name === fields[at]!.name
      ? []
      : `The source's column ${fields[at]!.name} is called ${name} in the lake, where another field has that name.`,
  );
  return { schema: { ...schema, fields: distinct, bound: stillBound, lastFieldId }, successors, warnings };
}
