import type { Field, Type } from "../../format/index.js";
import {
  asDecoded,
  type CopiedColumn,
  canMapTo,
  fittedColumn,
  holds,
  mappedType,
  type Shape,
  type SourceColumn,
} from "../../postgres/index.js";
import { sourcePartitionFolder, sourcePartitionOf } from "../../writer/index.js";
import { type ColumnExtent, extentOf } from "../model/extents.js";
import { isExcluded, maskOf } from "./hiding.js";
import { computedSource, lakeColumns } from "./lake-columns.js";
import { chosenAttnum, type Mask, type TableOptions } from "./options.js";

export interface MaskedColumn extends CopiedColumn {
  readonly mask?: Mask;
  /** Differs between masks that give different values. */
  readonly maskId?: string;
}

/** A source column and the types it takes on its way. `type` is what it is decoded to, and promotes to `lakeType`. */
export interface MappedColumn extends MaskedColumn {
  readonly lakeType: Type;
}

/** A source column and the field that it is written to. */
export interface MirroredColumn extends MaskedColumn {
  readonly field: Field;
}

export function inKey(shape: Shape, attnum: number): boolean {
  return Boolean(shape.primaryKey?.includes(attnum)) || shape.leaves.some((leaf) => leaf.key?.includes(attnum));
}

function mappedColumn(
  shape: Shape,
  source: SourceColumn,
  options: TableOptions,
  extents: readonly ColumnExtent[],
): MappedColumn {
  const mask = maskOf(shape, source, options);
  if (mask)
    return {
      source: asDecoded(source, true),
      type: "string",
      lakeType: "string",
      mask,
      maskId: mask === "hash" ? `hash ${options.maskKeyId}` : mask,
    };
  const key = inKey(shape, source.attnum);
  const choice = options.types.find((candidate) => chosenAttnum(shape, options, candidate) === source.attnum);
  // The column may have changed to a type that the choice no longer suits.
  if (!choice || !canMapTo(source.type, key, choice.type)) {
    const fitted = fittedColumn(source, key, extentOf(extents, source));
    return { ...fitted, lakeType: fitted.type };
  }
  const mapped = mappedType(source.type, key);
  return {
    source: asDecoded(source, choice.type === "string"),
    type: holds(choice.type, mapped) ? mapped : choice.type,
    lakeType: choice.type,
    fixed: true,
  };
}

/**
 * The columns that reach the lake, in the source's order, then computed ones, then Lake's own. Without extents, in
 * their usual types.
 */
export function mappedColumns(
  shape: Shape,
  options: TableOptions,
  extents: readonly ColumnExtent[] = [],
): MappedColumn[] {
  const shown = shape.columns.filter(
    (column) => (column.streamed || column.generated) && !isExcluded(shape, column, options),
  );
  const computed = (options.compute ?? []).map((each) => ({
    ...mappedColumn(shape, computedSource(each), options, extents),
    isComputed: true,
  }));
  const own = lakeColumns(options).map((column) => ({ ...column, lakeType: column.type }));
  return [...shown.map((source) => mappedColumn(shape, source, options, extents)), ...computed, ...own];
}

/** No partition has this oid, so its folder is for kept rows that belong to none. */
export const NO_LEAF = 1;

/** Where a table's new data files go. A partition's files have a folder of their own, which tells them apart for good. */
export function leafFolder(shape: Shape, leaf: number): string | undefined {
  return shape.kind === "partitioned" ? sourcePartitionFolder(leaf) : undefined;
}

/** The oid of the source table whose rows a data file holds. */
export function leafOfFile(shape: Shape, path: string): number {
  if (shape.kind !== "partitioned") return shape.oid;
  return sourcePartitionOf(path) ?? 0;
}

/** Engines that remove orphan files pass over folders that begin with an underscore. */
export function stagingFolder(location: string, copyId: string): string {
  return `${location}/data/_copy-${copyId}`;
}
