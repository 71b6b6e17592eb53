import { LakeError } from "../../base/index.js";
import { asDecimal, bindTransform, decimalType, typeName } from "../../format/index.js";
import { canMapTo, mappedType, type Shape, type SourceColumn, sourceName } from "../../postgres/index.js";
import type { MirrorConfig, TableRule } from "../model/api.js";
import { coverColumns, hiddenKeyColumn } from "./hiding.js";
import { inKey, mappedColumns } from "./layout.js";
import { kindOf } from "./likeness.js";
import type { Alias } from "./lineage.js";
import { type ColumnChoice, chosenColumn, type HidingChoice, masked, type TableOptions } from "./options.js";
import type { TableChooser } from "./rules.js";

export function mistake(rule: TableRule, message: string, fix?: string): LakeError {
  return new LakeError("usage", `${rule.place}: ${message}`, { fix });
}

export const WHY_KEYS_STAY =
  "An update or a delete names its row by the key alone. To hide its values, use mask: hash, which keeps them apart.";

function checkType(rule: TableRule, shape: Shape, column: SourceColumn, type: string): void {
  const key = inKey(shape, column.attnum);
  if (canMapTo(column.type, key, type)) return;
  const what = `${sourceName(shape)}.${column.name} is ${column.type.sql}${key ? " and in the key" : ""}`;
  throw mistake(
    rule,
    `${what}, so it cannot be ${type} in the lake.`,
    `Leave it as ${typeName(mappedType(column.type, key))}, or use string, which holds any value.`,
  );
}

function checkPartitioning(rule: TableRule, shape: Shape, options: TableOptions): void {
  const columns = mappedColumns(shape, options);
  for (const choice of options.partitionBy ?? []) {
    const source = chosenColumn(shape, choice);
    const type = columns.find((column) => column.source.attnum === source?.attnum)?.lakeType;
    if (!source || (typeof type === "string" && bindTransform(choice.transform, type))) continue;
    const why = type ? `is ${typeName(type)} in the lake` : "is left out";
    throw mistake(
      rule,
      `${sourceName(shape)} cannot be partitioned by ${choice.transform} of ${source.name}, which ${why}.`,
    );
  }
}

/** A table as the mirror has known it so far. */
export interface Earlier {
  readonly shape: Shape;
  readonly options: TableOptions;
  readonly formerNames?: readonly string[] | undefined;
}

/** What a table's origins are known to hide, found among its own columns. Each of its others may be a twin of those. */
function inheritedColumns(
  chooser: TableChooser,
  shape: Shape,
  isNew: boolean,
): { hidden: HidingChoice[]; shown: number[] } {
  const origins = chooser.originsOf(shape);
  const aliases = chooser.aliasesFor(shape, isNew);
  const after = origins.length > 0 ? 0 : shape.lastAttnum;
  const hidden = shape.columns.flatMap(({ attnum, name, type }) =>
    aliases.filter((alias) => alias.name === name).map((alias) => ({ ...alias, attnum, kind: kindOf(type), after })),
  );
  const isShown = (name: string): boolean =>
    origins.some(({ columns }) => columns.includes(name)) && !aliases.some((alias) => alias.name === name);
  return { hidden, shown: shape.columns.filter(({ name }) => isShown(name)).map(({ attnum }) => attnum) };
}

/** The names that the columns of a table's options have now, added to those that they had. */
export function aliasesOf(shape: Shape, options: TableOptions, known: readonly Alias[]): Alias[] {
  const filtered = options.where?.columns.map(({ name, attnum }) => ({ column: name, attnum })) ?? [];
  const choices: HidingChoice[] = [...options.exclude, ...options.masks, ...(options.only ?? []), ...filtered];
  const current = choices.flatMap(({ column, attnum, twinOf }) => {
    const name = shape.columns.find((each) => each.attnum === attnum)?.name;
    return name === undefined ? [] : [{ column, name, ...(twinOf && { twinOf }) }];
  });
  return [...new Map([...known, ...current].map((alias) => [`${alias.column}\0${alias.name}`, alias])).values()];
}

/**
 * The options of every rule that applies to a table, the most specific last. What cannot work is a mistake in the config
 * when that is new. If a later migration makes it so, that concerns the one table, and is dealt with there.
 */
export function bindOptions(
  config: MirrorConfig,
  chooser: TableChooser,
  shape: Shape,
  current: string,
  known: Earlier | undefined,
  isNewConfig: boolean,
): TableOptions {
  const earlier = known?.options;
  const rules = chooser.rulesFor(shape, current);
  const firstSeen = new Set<TableRule>();
  const bind = (rule: TableRule, column: string): ColumnChoice => {
    const { attnum, isNew } = chooser.bindColumn(rule, shape, column);
    if (isNew) firstSeen.add(rule);
    return attnum === undefined ? { column } : { column, attnum };
  };
  const cover = <T extends ColumnChoice>(rule: TableRule, choice: T): T[] => {
    const bound = choice.column.includes("*") ? undefined : bind(rule, choice.column);
    return bound?.attnum === undefined ? [choice] : [choice, { ...choice, ...bound }];
  };
  const reveal = rules.flatMap((rule) => (rule.reveal ?? []).map((column) => bind(rule, column)));
  for (const rule of rules) {
    for (const [name] of rule.oldColumns ?? []) {
      // Postgres forgets a dropped column's name.
      const mayHaveBeen = shape.columns.length < shape.lastAttnum || known?.formerNames?.includes(name);
      if (bind(rule, name).attnum === undefined && mayHaveBeen) chooser.bindDropped(rule, shape, name);
    }
  }
  const inherited = inheritedColumns(chooser, shape, !known);
  const shown = [...new Set([...(earlier?.shown ?? []), ...inherited.shown])];
  const lookalikes = chooser.lookalikesOf(shape);

  const types = rules.flatMap((rule) =>
    [...rule.types].map(([column, written]) => {
      const decimal = asDecimal(written);
      const choice = { ...bind(rule, column), type: decimal ? decimalType(decimal.precision, decimal.scale) : written };
      const source = chosenColumn(shape, choice);
      const isKnown = earlier?.types.some(({ attnum, type }) => attnum === choice.attnum && type === choice.type);
      if (
        isNewConfig &&
        source &&
        !isKnown &&
        (firstSeen.has(rule) || earlier?.types.some(({ attnum }) => attnum === choice.attnum))
      ) {
        checkType(rule, shape, source, choice.type);
      }
      return choice;
    }),
  );
  const masks = rules.flatMap((rule) =>
    [...(rule.mask ?? [])].flatMap(([column, mask]) => cover(rule, { column, mask })),
  );
  const [listing, partitioning] = [rules.findLast((rule) => rule.columns), rules.findLast((rule) => rule.partitionBy)];
  const to = chooser.destinationOf(shape, current);
  const history = rules.findLast((rule) => rule.history !== undefined)?.history ?? config.history ?? false;
  const bound: TableOptions = {
    types: types.toReversed(),
    exclude: rules.flatMap((rule) => (rule.exclude ?? []).flatMap((column) => cover(rule, { column }))),
    masks,
    ...(reveal.length > 0 && { reveal }),
    ...(shown.length > 0 && { shown }),
    ...(lookalikes && { lookalikes }),
    ...(masks.some(({ mask }) => mask === "hash") && {
      maskKeyId: masked("hash", config.maskKey, Buffer.from("lake")).toString().slice(0, 8),
    }),
    ...(listing && { only: listing.columns!.map((column) => bind(listing, column)) }),
    // Taking the option away undoes it.
    ...((partitioning || earlier?.partitionBy) && {
      partitionBy:
        partitioning?.partitionBy?.map(({ column, transform }) => ({ ...bind(partitioning, column), transform })) ?? [],
    }),
    ...((history || earlier?.history !== undefined) && { history }),
    ...(config.deletedColumn && { deletedColumn: config.deletedColumn }),
    ...(config.syncedAtColumn && { syncedAtColumn: config.syncedAtColumn }),
    ...(to && { to }),
  };
  const covered = { exclude: [...(earlier?.exclude ?? []), ...(earlier?.masks ?? []), ...inherited.hidden], masks: [] };
  const options = coverColumns(bound, shape, covered, known?.shape.lastAttnum);
  if (!isNewConfig) return options;

  const key = hiddenKeyColumn(shape, options);
  if (key && firstSeen.size > 0) {
    throw mistake(
      [...firstSeen].at(-1)!,
      `${sourceName(shape)}.${key.name} is in the table's key, so it cannot be left out or redacted.`,
      WHY_KEYS_STAY,
    );
  }
  if (partitioning && JSON.stringify(options.partitionBy) !== JSON.stringify(earlier?.partitionBy))
    checkPartitioning(partitioning, shape, options);
  return options;
}
