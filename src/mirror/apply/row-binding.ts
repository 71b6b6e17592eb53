import type { Leaf, Relation, Shape } from "../../postgres/index.js";
import { leafOf } from "../schema/assessment.js";

/** Which column each value of a row belongs to. The stream itself gives only names, which migrations reuse. */
export interface RowBinding {
  /** By place in the row. */
  readonly attnums: readonly number[];
  /** What identifies a row. Undefined where only the whole row does. */
  readonly key: readonly number[] | undefined;
  /** Updates and deletes come with the whole old row. */
  readonly hasOldRows: boolean;
}

function columnOf(shape: Shape, attnum: number): Shape["columns"][number] | undefined {
  return shape.columns.find((column) => column.attnum === attnum);
}

function bound(relation: Relation, attnums: readonly number[], trustedKey: Leaf["key"]): RowBinding {
  const flagged = attnums.filter((_, place) => relation.columns[place]!.inKey).sort((a, b) => a - b);
  return { attnums, key: relation.fullIdentity ? trustedKey : flagged, hasOldRows: relation.fullIdentity };
}

export function withComputedValues(binding: RowBinding, computed: readonly number[] | undefined): RowBinding {
  return computed ? { ...binding, attnums: [...binding.attnums, ...computed] } : binding;
}

/** Binds rows that were written under this very shape. Undefined if they cannot have been. */
export function bindExactly(relation: Relation, shape: Shape): RowBinding | undefined {
  const leaf = leafOf(shape, relation.oid);
  if (leaf?.order.length !== relation.columns.length) return undefined;
  const agrees = relation.columns.every(({ name, typeOid, modifier }, place) => {
    const column = columnOf(shape, leaf.order[place]!);
    return column?.name === name && column.type.oid === typeOid && column.type.modifier === modifier;
  });
  return agrees ? bound(relation, leaf.order, leaf.key) : undefined;
}

/**
 * Binds rows that were written at some time between two shapes, with no rewrite between. Columns never change places,
 * so their number tells which ones a row has, if they were only added or only dropped. Undefined where doubt is left.
 */
export function bindBetween(relation: Relation, before: Shape, after: Shape): RowBinding | undefined {
  const early = leafOf(before, relation.oid)?.order;
  if (!early) return undefined;
  const late = leafOf(after, relation.oid)?.order ?? early;
  const added = after.columns.filter(({ attnum }) => attnum > before.lastAttnum).length;
  const cameAndWent = after.lastAttnum - before.lastAttnum > added;
  const dropped = early.some((attnum) => !late.includes(attnum));
  // A label that is new to Lake may have had another spelling when the rows were written.
  const relabelled = before.spellings && Object.keys(after.spellings ?? {}).some((id) => !before.spellings?.[id]);
  // A generated column that becomes a plain one joins the rows in the middle.
  const joined = late.some((attnum) => attnum <= before.lastAttnum && !early.includes(attnum));
  if (cameAndWent || joined || relabelled || (dropped && added > 0)) return undefined;

  const count = relation.columns.length;
  const attnums = count === early.length ? early : dropped || count < early.length ? late : late.slice(0, count);
  const agrees = relation.columns.every(({ typeOid }, place) =>
    [before, after].some((shape) => columnOf(shape, attnums[place]!)?.type.oid === typeOid),
  );
  return agrees && attnums.length === count ? bound(relation, attnums, undefined) : undefined;
}
