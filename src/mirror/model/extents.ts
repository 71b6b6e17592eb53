import type { ColumnExtent } from "../../catalog/index.js";
import {
  type CopiedColumn,
  type DecodedColumn,
  type Extent,
  keepsValues,
  type SourceColumn,
  uniteExtents,
} from "../../postgres/index.js";

export type { ColumnExtent };

/** What a column's values are known to need. That outlasts a widening, and no other change of its type. */
export function extentOf(extents: readonly ColumnExtent[], { attnum, type }: SourceColumn): Extent | undefined {
  return extents
    .filter(({ baseOid, baseModifier }) => keepsValues({ ...type, baseOid, baseModifier }, type, false))
    .filter((extent) => extent.attnum === attnum)
    .reduce<Extent | undefined>(uniteExtents, undefined);
}

/** One for each column and type. */
export function mergeExtents(...lists: (readonly ColumnExtent[] | undefined)[]): ColumnExtent[] {
  const merged = new Map<string, ColumnExtent>();
  for (const extent of lists.flatMap((list) => list ?? [])) {
    const key = [extent.attnum, extent.baseOid, extent.baseModifier].join();
    merged.set(key, { ...extent, ...uniteExtents(merged.get(key), extent) });
  }
  return [...merged.values()];
}

/** Of the values that did not fit, and that `types:` does not allow to be rounded or rejected. */
export function misfitsIn(columns: readonly CopiedColumn[], decoded: readonly DecodedColumn[]): ColumnExtent[] {
  return columns.flatMap(({ source: { attnum, type } }, at) => {
    const misfits = decoded[at]?.misfits;
    return misfits ? [{ attnum, baseOid: type.baseOid, baseModifier: type.baseModifier, ...misfits }] : [];
  });
}

/** Why a table with such values is copied. It quotes none of them. */
export function misfitReason(columns: readonly CopiedColumn[], misfits: readonly ColumnExtent[]): string {
  const names = columns
    .filter(({ source }) => misfits.some(({ attnum }) => attnum === source.attnum))
    .map(({ source }) => source.name);
  return `a value of ${names.join(", ")} needs another type in the lake`;
}
