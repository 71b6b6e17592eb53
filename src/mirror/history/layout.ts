import { STAND_IN } from "../../catalog/index.js";
import type { Field } from "../../format/index.js";
import { OWN_FIELDS } from "../../history/index.js";
import type { Shape } from "../../postgres/index.js";
import type { Draft } from "../apply/draft.js";
import { isLakeColumn } from "../options/lake-columns.js";
import type { MirroredColumn } from "../options/layout.js";
import type { TableOptions } from "../options/options.js";
import { mirroredColumns } from "../schema/evolution.js";

/** The columns that a history records: those that the source fills, in the table's order. */
export function recordedColumns({ schema, shape }: Draft, options: TableOptions): MirroredColumn[] {
  const columns = mirroredColumns(schema, shape, options).filter(({ source }) => !isLakeColumn(source));
  const isStandIn = (id: number): boolean => schema.bound.some((each) => each.fieldId === id && each.mask === STAND_IN);
  return schema.fields.flatMap(({ id }) => (isStandIn(id) ? [] : columns.filter(({ field }) => field.id === id)));
}

/** Field IDs, or none for a table without a key. A partition's own key holds only within it. */
export function keyOf({ kind, primaryKey, leaves }: Shape, columns: readonly MirroredColumn[]): number[] {
  const attnums = (kind === "partitioned" ? primaryKey : leaves[0]?.key) ?? [];
  const key = columns.filter(({ source }) => attnums.includes(source.attnum)).map(({ field }) => field.id);
  return key.length === attnums.length ? key.sort((a, b) => a - b) : [];
}

/**
 * A history's fields once it records these. The others stay, after them. Where one's name is taken, it gets the first
 * number that is free.
 */
export function withColumns(fields: readonly Field[], columns: readonly MirroredColumn[]): Field[] {
  const current = columns.map(({ field: { id, name, type, doc } }) => ({ id, name, type, ...(doc && { doc }) }));
  const dropped = fields.filter(({ id }) => ![...current, ...OWN_FIELDS].some((field) => field.id === id));
  const wanted = [...current, ...dropped];
  const own = OWN_FIELDS.map(({ name }) => name);
  const [given, taken] = [new Set(own), new Set([...own, ...wanted.map(({ name }) => name)])];
  const named = wanted.map((field): Field => {
    let { name } = field;
    for (let number = 1; name === field.name ? given.has(name) : taken.has(name); number++)
      name = `${field.name}_${number}`;
    for (const names of [given, taken]) names.add(name);
    return { ...field, name, required: false };
  });
  return [...named, ...OWN_FIELDS];
}
