import { onlyElement, type Shape, type SourceColumn } from "../../postgres/index.js";
import { containsName, isTwinOf, kindOf } from "./likeness.js";
import { chosenColumn, type HidingChoice, type Mask, masked, nameMatches, type TableOptions } from "./options.js";

/** A choice that is bound to a column. */
type Bound = HidingChoice & { readonly attnum: number };

const BECAME_TWIN = "It has come to look like a twin of a table of which something is hidden.";

function isBound<T extends HidingChoice>(choice: T): choice is T & Bound {
  return choice.attnum !== undefined;
}

/** The columns that a name in the config has been found to mean, and those that it means in this shape. */
function boundColumns(column: string, known: readonly Bound[], shape: Shape, seenAttnum: number): Bound[] {
  const bound = new Map<number, Bound>();
  for (const { attnum, name, kind, after, twinOf, column: of } of known)
    if (of === column && bound.get(attnum)?.after === undefined)
      bound.set(attnum, {
        column,
        attnum,
        ...(after !== undefined && { name, kind, after }),
        ...(twinOf && { twinOf }),
      });
  for (const { attnum, name, type } of shape.columns) {
    const [old, isNamed] = [bound.get(attnum), nameMatches(column, name)];
    if (!old && !isNamed) continue;
    const facts = { column, attnum, name, kind: kindOf(type), after: old?.after ?? seenAttnum };
    bound.set(attnum, isNamed || !old?.twinOf ? facts : { ...facts, twinOf: old.twinOf });
  }
  return [...bound.values()];
}

function withTwins(bound: readonly Bound[], candidates: readonly SourceColumn[], { leaves }: Shape): Bound[] {
  const all = [...bound];
  for (const { attnum, name, type, generated } of candidates) {
    const kind = kindOf(type);
    const inputs = generated && [generated, ...leaves.map((leaf) => leaf.generated?.[attnum])];
    const isOriginal = (hidden: Bound): boolean =>
      inputs?.some((each) => each?.from.includes(hidden.attnum)) ||
      (attnum > (hidden.after ?? attnum) &&
        hidden.kind === kind &&
        [hidden.column, hidden.name ?? hidden.column].some((part) => containsName(name, part)));
    const original = all.some((hidden) => hidden.attnum === attnum) ? undefined : all.find(isOriginal);
    if (original) all.push({ ...original, attnum, name, twinOf: original.name });
  }
  return all.sort((a, b) => a.attnum - b.attnum);
}

/**
 * Binds `exclude` and `mask` to the columns that have their names in this shape, and to those columns' twins, and keeps
 * what earlier options had bound. A column that is hidden for the first time has no twin up to `seenAttnum`.
 */
export function coverColumns(
  options: TableOptions,
  shape: Shape,
  earlier: Pick<TableOptions, "exclude" | "masks"> = options,
  seenAttnum = shape.lastAttnum,
): TableOptions {
  const choices = [...options.exclude, ...options.masks];
  const known = [...earlier.exclude, ...earlier.masks, ...choices].filter(isBound);
  const names = new Set(choices.map(({ column }) => column));
  const bound = new Map([...names].map((column) => [column, boundColumns(column, known, shape, seenAttnum)]));
  const named = [...bound.values()].flat().filter(({ twinOf }) => !twinOf);
  const spoken = [...named, ...(options.reveal ?? []), ...(options.only ?? [])];
  const isSpokenFor = (attnum: number, name = ""): boolean =>
    spoken.some((each) => each.attnum === attnum || nameMatches(each.column, name));
  const candidates = shape.columns.filter(
    ({ attnum, name, generated }) =>
      !options.only && !isSpokenFor(attnum, name) && (generated || !options.shown?.includes(attnum)),
  );
  const cover = <T extends HidingChoice>(list: readonly T[]): T[] =>
    list
      .filter((choice) => !isBound(choice))
      .flatMap((choice) => {
        const kept = (bound.get(choice.column) ?? []).filter(
          (each) => !each.twinOf || !isSpokenFor(each.attnum, each.name),
        );
        return [choice, ...withTwins(kept, candidates, shape).map((each) => ({ ...choice, ...each }))];
      });
  const outline = { name: shape.name, columns: shape.columns.map(({ name }) => name) };
  return {
    ...options,
    exclude: cover(options.exclude),
    masks: cover(options.masks),
    // The next choice of tables finds what it inherits. Until then it is not read.
    ...(options.lookalikes?.some((original) => isTwinOf(outline, original)) && { mistake: BECAME_TWIN }),
  };
}

const covered = new WeakMap<TableOptions, WeakMap<Shape, TableOptions>>();

/** A copy or a replay can meet a shape that the options have not been bound to yet. */
export function optionsFor(shape: Shape, options: TableOptions): TableOptions {
  const byShape = covered.get(options) ?? new WeakMap<Shape, TableOptions>();
  const result = byShape.get(shape) ?? coverColumns(options, shape);
  covered.set(options, byShape.set(shape, result));
  return result;
}

export function isExcluded(shape: Shape, column: SourceColumn, options: TableOptions): boolean {
  return (
    optionsFor(shape, options).exclude.some(({ attnum }) => attnum === column.attnum) ||
    options.only?.every((choice) => chosenColumn(shape, choice) !== column) === true
  );
}

/** Where two masks meet, the one that hides more counts. */
export function strongestMask(choices: TableOptions["masks"]): Mask | undefined {
  return choices.some(({ mask }) => mask === "redact") ? "redact" : choices[0]?.mask;
}

export function maskOf(shape: Shape, column: SourceColumn, options: TableOptions): Mask | undefined {
  return strongestMask(optionsFor(shape, options).masks.filter(({ attnum }) => attnum === column.attnum));
}

export function twinWarnings(table: string, shape: Shape, { exclude, masks }: TableOptions): string[] {
  return shape.columns.flatMap(({ attnum, name, generated }) => {
    const twin = [...exclude, ...masks].find((choice) => choice.attnum === attnum && choice.twinOf);
    if (!twin) return [];
    const how = exclude.includes(twin) ? "left out" : "masked";
    return `${table}.${name} ${generated ? "is generated from" : "looks like a twin of"} ${twin.twinOf}, so it is ${how} too. To end that, name it under reveal:.`;
  });
}

function hiddenColumns(shape: Shape, options: TableOptions): SourceColumn[] {
  return shape.columns.filter((column) => isExcluded(shape, column, options) || maskOf(shape, column, options));
}

export function withoutHiddenDefaults(shape: Shape, options: TableOptions): Shape {
  const hidden = hiddenColumns(shape, options);
  const withoutDefault = ({ default: _, ...column }: SourceColumn): SourceColumn => column;
  return {
    ...shape,
    columns: shape.columns.map((column) => (hidden.includes(column) ? withoutDefault(column) : column)),
  };
}

/** A column's default is one of its values, and shapes are stored. Call it once on each shape that the source gives. */
export function scrubbed(shape: Shape, options: TableOptions, maskKey: string | undefined): Shape {
  const hidden = hiddenColumns(shape, options);
  if (hidden.length === 0) return shape;
  const shown = ([attnum, array]: [string, string]): [string, string][] => {
    const column = hidden.find((each) => String(each.attnum) === attnum);
    if (!column) return [[attnum, array]];
    if (isExcluded(shape, column, options)) return [];
    return [[attnum, `{"${masked(maskOf(shape, column, options)!, maskKey, onlyElement(array))}"}`]];
  };
  return {
    ...withoutHiddenDefaults(shape, options),
    leaves: shape.leaves.map((leaf) =>
      leaf.missing ? { ...leaf, missing: Object.fromEntries(Object.entries(leaf.missing).flatMap(shown)) } : leaf,
    ),
  };
}

/** A column that identifies rows, but whose values would not reach the lake in a form that tells them apart. */
export function hiddenKeyColumn(shape: Shape, options: TableOptions): SourceColumn | undefined {
  const isHidden = (column: SourceColumn): boolean =>
    isExcluded(shape, column, options) || maskOf(shape, column, options) === "redact";
  return shape.columns.find(
    (column) => shape.leaves.some(({ key }) => key?.includes(column.attnum)) && isHidden(column),
  );
}
