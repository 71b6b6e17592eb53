import { isDeepStrictEqual } from "node:util";
import {
  holds,
  keepsValues,
  type Leaf,
  lostColumn,
  type Shape,
  type SourceColumn,
  sourceName,
} from "../../postgres/index.js";
import type { ColumnExtent } from "../model/extents.js";
import type { Need } from "../model/table-state.js";
import { hiddenKeyColumn } from "../options/hiding.js";
import { isComputed, isLakeColumn } from "../options/lake-columns.js";
import { mappedColumns } from "../options/layout.js";
import type { TableOptions } from "../options/options.js";

/** What the trigger says of a statement beyond the table's new shape. */
export interface Announcement {
  /** Partitions that it created, and that are therefore empty. */
  readonly created: readonly number[];
  /** Postgres gives one reason, `expression`, for filling a new column and for changing a generated one. */
  readonly rewrite?: "plain" | "expression" | "computed" | undefined;
}

export interface AssessmentTerms {
  readonly publication: string;
  readonly options: TableOptions;
  readonly extents?: readonly ColumnExtent[];
}

export function leafOf(shape: Shape, oid: number): Leaf | undefined {
  return shape.leaves.find((leaf) => leaf.oid === oid);
}

/** Whether the event trigger announces this table's changes. If not, each batch is held against the source's catalog. */
export function isWatched(shape: Shape): boolean {
  return shape.triggerStamp !== undefined;
}

/** A partition can be unlogged for a while. Without the trigger, all that shows of that afterwards is a new file. */
function hidesUnloggedSpells(shape: Shape): boolean {
  return shape.kind === "partitioned" && !isWatched(shape);
}

/** Whether nothing has happened to a table but renames of it, TRUNCATE and VACUUM FULL, none of which alters a column. */
export function isUnaltered(before: Shape, after: Shape, publication: string): boolean {
  const essence = ({ schema: _, name: __, memberships, leaves, ...rest }: Shape): object => ({
    ...rest,
    membership: memberships?.[publication],
    leaves: leaves.map((leaf) => ({
      ...leaf,
      schema: "",
      name: "",
      filenode: hidesUnloggedSpells(before) && leaf.filenode,
    })),
  });
  return isDeepStrictEqual(essence(before), essence(after));
}

export function wasRespelled(before: Shape, after: Shape): boolean {
  return Object.entries(before.spellings ?? {}).some(
    ([id, spelling]) => (after.spellings?.[id] ?? spelling) !== spelling,
  );
}

function hasNewExpression(before: Shape, after: Shape, old: SourceColumn, column: SourceColumn): boolean {
  if (!column.generated || column.streamed) return false;
  const stamps = new Map(before.leaves.map(({ oid, generated }) => [oid, generated?.[column.attnum]?.stamp]));
  return (
    column.generated.stamp !== old.generated?.stamp ||
    after.leaves.some(({ oid, generated }) => stamps.has(oid) && stamps.get(oid) !== generated?.[column.attnum]?.stamp)
  );
}

function changedColumn(before: Shape, after: Shape, { options, extents }: AssessmentTerms): string | undefined {
  const known = new Map(mappedColumns(before, options, extents).map((column) => [column.source.attnum, column]));
  const columns = mappedColumns(after, options, extents);
  for (const { source, type, lakeType } of columns) {
    const old = known.get(source.attnum);
    if (!old) {
      if (source.attnum <= before.lastAttnum) return `the column ${source.name} was not mirrored until now`;
      if (!source.streamed) return `the new column ${source.name} is generated`;
    } else if (hasNewExpression(before, after, old.source, source)) {
      return `the column ${source.name} has a new expression`;
    } else if (!keepsValues(old.source.type, source.type, type === "string")) {
      return `the column ${source.name} changed from ${old.source.type.sql} to ${source.type.sql}`;
    } else if (!holds(lakeType, old.lakeType) || !holds(type, old.type)) {
      return `the column ${source.name} needs another type in the lake`;
    }
  }
  if (hiddenKeyColumn(after, options)) return "its key has a column that is left out";
  if (options.where && lostColumn(options.where, after)) return "its where: lost a column";
  const lost = options.compute?.find((each) => lostColumn(each, after) && !lostColumn(each, before));
  if (lost) return `the expression of ${lost.name} lost a column`;
  return columns.every(({ source }) => isLakeColumn(source) || isComputed(source))
    ? "it has no columns left"
    : undefined;
}

function announcedRewrite(before: Shape, after: Shape, { rewrite }: Announcement): string | undefined {
  // A rewrite puts the new column's values into the rows, and leaves no note of them in the catalog.
  const added = after.columns.find(({ attnum, streamed }) => streamed && attnum > before.lastAttnum);
  if (rewrite && added) return `the source wrote the new column ${added.name} into every row`;
  return rewrite && rewrite !== "plain"
    ? "a USING clause or a generated column may have computed new values"
    : undefined;
}

function unannouncedRewrite(before: Shape, after: Shape): string | undefined {
  const triggerWasOff = isWatched(before) && before.triggerStamp !== after.triggerStamp;
  for (const leaf of after.leaves) {
    const old = leafOf(before, leaf.oid);
    if (!old || old.columnsStamp === leaf.columnsStamp) continue;
    // Its batches went unchecked meanwhile, so rows may have been read under the wrong columns.
    if (triggerWasOff) return "its columns were altered while the event trigger was off";
    // VACUUM FULL also touches columns, to drop their values for older rows. The trigger does not see it.
    const vacuumed =
      isWatched(before) && old.missing && !leaf.missing && isDeepStrictEqual(before.columns, after.columns);
    if (old.filenode !== leaf.filenode && !vacuumed) return "it was rewritten, and no event trigger told how";
  }
  return undefined;
}

/**
 * What has to be copied for the lake to follow a table from one shape to the next; undefined if metadata is enough.
 * Without an announcement, any number of statements may lie between the two.
 */
export function assess(
  before: Shape,
  after: Shape,
  announced: Announcement | undefined,
  terms: AssessmentTerms,
): Need | undefined {
  const reason =
    (before.memberships?.[terms.publication] !== after.memberships?.[terms.publication] && "it left the publication") ||
    (after.leaves.some((leaf) => !leaf.streamed) && "a partition is not in the log") ||
    changedColumn(before, after, terms) ||
    (wasRespelled(before, after) && "an enum label or a composite type changed how its old rows read") ||
    (announced ? announcedRewrite(before, after, announced) : unannouncedRewrite(before, after));
  if (reason) return { leaves: "all", reason };
  const attached = after.leaves.filter(
    ({ oid, attachedStamp }) =>
      leafOf(before, oid)?.attachedStamp !== attachedStamp && !announced?.created.includes(oid),
  );
  const unseen =
    hidesUnloggedSpells(before) || (after.kind === "partitioned" && before.triggerStamp !== after.triggerStamp);
  const refiled = after.leaves.filter(
    ({ oid, filenode }) => unseen && (leafOf(before, oid)?.filenode ?? filenode) !== filenode,
  );
  if (attached.length + refiled.length === 0) return undefined;
  const [named, how] =
    attached.length > 0 ? [attached, "became a partition"] : [refiled, "was rewritten, and no event trigger told how"];
  return {
    leaves: [...new Set([...attached, ...refiled].map(({ oid }) => oid))],
    reason: `${named.map(sourceName).join(", ")} ${how}`,
  };
}
