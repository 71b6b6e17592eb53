import { isBlank, type Successor, successorsOf, type TableModel } from "../../catalog/index.js";
import type { Field } from "../../format/index.js";
import { castBack, type Shape, sourceTypeOf } from "../../postgres/index.js";
import { extentOf } from "../model/extents.js";
import type { Computation } from "../options/computations.js";
import { computedSource, FIRST_FORMER, isComputed, isLakeColumn } from "../options/lake-columns.js";
import type { MirroredColumn } from "../options/layout.js";
import type { TableOptions } from "../options/options.js";
import { type LakeSchema, mirroredColumns } from "./evolution.js";

/** What a table's model knows of its fields' past. */
export interface Past {
  readonly successors: readonly Successor[];
  /** By the ID of a column's latest field, the names that it has had, oldest first. Only `old_columns` needs them. */
  readonly names: ReadonlyMap<number, readonly string[]>;
  /** The fields that are hidden or were masked. No value may be written to them. */
  readonly closed: readonly number[];
}

export interface PastTerms {
  readonly options: TableOptions;
  readonly past: Past;
}

/** A table's fields, with those that only its versions show, and the type changes that the model has yet to learn of. */
export interface Fields {
  readonly shape: Shape;
  readonly schema: LakeSchema;
  readonly retained: readonly Field[];
  readonly successors: readonly Successor[];
}

/** A dropped column, or a column's old type, whose field is still given values. */
export interface FormerColumn extends MirroredColumn {
  readonly computation: Computation;
}

export function pastOf(model: TableModel | undefined, options: TableOptions): Past {
  if (!model) return { successors: [], names: new Map(), closed: [] };
  const names = new Map<number, string[]>();
  for (const { id, name } of options.oldColumns ? model.versions.flatMap(({ columns }) => columns) : []) {
    const fieldId = model.columns[id - 1]!.field.id;
    names.set(fieldId, [...(names.get(fieldId) ?? []).filter((each) => each !== name), name]);
  }
  const ids = model.hidden ? model.columns.flatMap(({ field, formerFieldIds }) => [field.id, ...formerFieldIds]) : [];
  const closed = [...ids.filter((id) => isBlank(model, id)), ...(model.masks ?? []).map(({ fieldId }) => fieldId)];
  return { successors: successorsOf(model), names, closed };
}

/** The field, and each that has carried its column on since. */
export function lineOf(fieldId: number, successors: readonly Successor[]): number[] {
  const line = new Set([fieldId]);
  for (const id of line) for (const { from, to } of successors) if (from === id) line.add(to);
  return [...line];
}

/** The names of the fields that only versions show, without the suffix that keeps them apart from their namesakes. */
export function formerNames({ retained }: Pick<Fields, "retained">): string[] {
  return [...new Set(retained.flatMap(({ name }) => [name, name.replace(/(_v\d+)+$/, "")]))];
}

/**
 * The fields that `old_columns` or the cast back fills. Every other field that has lost its column keeps its last
 * values.
 */
export function formerColumns(table: Fields, { options, past }: PastTerms): FormerColumn[] {
  const { shape, schema, retained } = table;
  const inSource = (fieldId: number): boolean | undefined => {
    const bound = schema.bound.find((column) => column.fieldId === fieldId);
    return bound && (isLakeColumn(bound) || isComputed(bound) || shape.columns.some((c) => c.attnum === bound.attnum));
  };
  const kept = options.oldColumns ? schema.fields.filter(({ id }) => inSource(id) === false) : [];
  const fields = [...retained.filter(({ id }) => !inSource(id)), ...kept].filter(({ id }) => !past.closed.includes(id));
  if (fields.length === 0) return [];
  const columns = mirroredColumns(schema, shape, options);
  const successors = [...past.successors, ...table.successors];

  return fields.flatMap((field, at): FormerColumn[] => {
    const line = lineOf(field.id, successors);
    const heir = columns.find((column) => line.includes(column.field.id));
    const names = [...(line.map((id) => past.names.get(id)).find(Boolean) ?? []), field.name];
    // An earlier name counts only until another column takes it.
    const isOwn = (name: string): boolean =>
      name === heir?.source.name ||
      names.slice(-2).includes(name) ||
      (names.includes(name) && !shape.columns.some((column) => column.name === name));
    const given = options.oldColumns?.find(({ name }) => isOwn(name));
    const from = given ?? (heir?.mask ? undefined : heir?.source);
    const type = sourceTypeOf(field.type);
    if (!from || !type) return [];
    const attnum = FIRST_FORMER + at;
    const computation = { attnum, expression: castBack(from.attnum, from.type, type), quotes: !given };
    const source = computedSource({ attnum, name: from.name, type });
    const isOutgrown = !given && heir && from.type.baseOid === type.baseOid && extentOf(schema.extents, heir.source);
    const facts = { fixed: true, isComputed: true, isOutgrown: Boolean(isOutgrown) };
    return [{ source, type: field.type, field, computation, ...facts }];
  });
}
