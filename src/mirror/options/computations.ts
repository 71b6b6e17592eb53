import {
  type Expression,
  generationIn,
  inShape,
  lostColumn,
  type Shape,
  type SourceType,
} from "../../postgres/index.js";
import { mappedColumns } from "./layout.js";
import type { TableOptions } from "./options.js";

/** How a column that Postgres does not send comes by its values. */
export interface Computation {
  readonly attnum: number;
  readonly expression: Expression;
  /** It casts a column that the lake shows, so a reject may quote the value. */
  readonly quotes?: boolean;
}

const NOTHING: Expression = { text: "NULL", expression: "NULL", columns: [] };

function computation(attnum: number, given: Expression, type: SourceType, shape: Shape): Computation {
  const { expression, ...rest } = lostColumn(given, shape) ? NOTHING : inShape(given, shape);
  return { attnum, expression: { ...rest, expression: `(${expression})::${type.sql}` } };
}

/** All that the options know for this shape and the leaf with this oid: of generated columns, `compute` and `old_columns`. */
export function computationsOf(shape: Shape, options: TableOptions, oid: number | undefined): Computation[] {
  const leaf = shape.leaves.find((each) => each.generated && each.oid === oid);
  const generated = shape.columns.flatMap((column) => {
    const [{ attnum, type, streamed }, stamp] = [column, generationIn(leaf, column)?.stamp];
    const known = options.generated?.find((each) => each.attnum === attnum && each.stamp === stamp);
    if (!known || streamed) return [];
    return [computation(attnum, leaf?.generated?.[attnum] ? { ...known, partition: leaf.oid } : known, type, shape)];
  });
  const named = [...(options.compute ?? []), ...(options.oldColumns ?? [])];
  return [...generated, ...named.map((each) => computation(each.attnum, each, each.type, shape))];
}

/** The computations that give these columns, directly or not, and the columns that those start from. */
export function neededFor(
  wanted: readonly number[],
  known: readonly Computation[],
): { computations: Computation[]; inputs: number[] } {
  const attnums = new Set(wanted);
  const computations: Computation[] = [];
  for (const attnum of attnums) {
    const found = known.find((each) => each.attnum === attnum);
    if (!found) continue;
    computations.push(found);
    for (const column of found.expression.columns) attnums.add(column.attnum);
  }
  return { computations, inputs: [...attnums].filter((attnum) => !known.some((each) => each.attnum === attnum)) };
}

/** The attnums of all that is computed from a table's rows as they come, before anything is held back. */
export function computedAttnums(shape: Shape, options: TableOptions): number[] {
  const shown = mappedColumns(shape, options).map(({ source }) => source);
  const filtered = shape.columns.filter(({ attnum }) => options.where?.columns.some((each) => each.attnum === attnum));
  return [...shown, ...filtered].filter(({ streamed }) => !streamed).map(({ attnum }) => attnum);
}

/**
 * Whether the table should have REPLICA IDENTITY FULL despite a key. A `where` has to judge old rows. An expression over
 * a large value and another one needs the first, which an update of the second leaves out.
 */
export function wantsWholeRows(shape: Shape, options: TableOptions): boolean {
  const mixes = (attnum: number, known: readonly Computation[]): boolean => {
    const { computations, inputs } = neededFor([attnum], known);
    return inputs.length > 1 && computations.some(({ expression }) => expression.columns.some((c) => c.mayBeLarge));
  };
  const old = options.oldColumns?.map(({ attnum }) => attnum) ?? [];
  const mixesIn = (oid: number | undefined): boolean => {
    const known = computationsOf(shape, options, oid);
    return known.length > 0 && [...computedAttnums(shape, options), ...old].some((attnum) => mixes(attnum, known));
  };
  const partitions = shape.leaves.filter(({ generated }) => generated).map(({ oid }) => oid);
  return options.where !== undefined || [undefined, ...partitions].some(mixesIn);
}
