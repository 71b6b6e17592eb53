import { explain, isLakeError, suggestion } from "../../base/index.js";
import {
  asMigrationConflict,
  type Connection,
  compileExpression,
  type Expression,
  generationIn,
  generationOf,
  type Shape,
  type SourceColumn,
  sourceName,
  type TypedExpression,
} from "../../postgres/index.js";
import type { TableRule } from "../model/api.js";
import { isExcluded } from "./hiding.js";
import { FIRST_COMPUTED } from "./lake-columns.js";
import type { Alias } from "./lineage.js";
import { mistake } from "./option-binding.js";
import { chosenColumn, type NamedExpression, type TableOptions } from "./options.js";

export interface ExpressionTerms {
  readonly db: Connection;
  readonly shape: Shape;
  /** Those that apply to the table, the most specific last. */
  readonly rules: readonly TableRule[];
  readonly earlier: TableOptions | undefined;
  readonly aliases: readonly Alias[];
  /** The config was written for the table as it is, so what does not suit the table is a mistake there. */
  readonly isStrict: boolean;
}

interface Written<T> {
  readonly rule: TableRule;
  /** Such as `where:`. */
  readonly what: string;
  readonly text: string;
  readonly earlier: T | undefined;
}

/** A twin has the names that its origin's columns have now, and an expression those that they had at first. */
function namesFor(text: string, { shape, aliases }: ExpressionTerms): Map<string, SourceColumn> {
  const isFree = (name: string): boolean => !shape.columns.some((column) => column.name === name);
  const asWritten = ({ name }: SourceColumn): string =>
    aliases.find((each) => each.name === name && !each.twinOf && text.includes(each.column) && isFree(each.column))
      ?.column ?? name;
  return new Map(shape.columns.map((column) => [asWritten(column), column]));
}

/** It is compiled again only when its text or one of its columns' types has changed. */
async function compiled<T extends Expression>(
  { rule, what, text, earlier }: Written<T>,
  terms: ExpressionTerms,
): Promise<T | TypedExpression> {
  const { db, shape } = terms;
  const known = earlier?.text === text ? earlier : undefined;
  const names = known ? new Map<string, SourceColumn>() : namesFor(text, terms);
  let isSame = true;
  for (const { name, attnum, type } of known?.columns ?? []) {
    const column = chosenColumn(shape, { column: name, attnum });
    if (known && !column) return known;
    if (column) names.set(name, column);
    isSame &&= column?.attnum === attnum && column.type.sql === type;
  }
  if (known && isSame) return known;
  try {
    return await compileExpression(db, shape, text, names, what === "where:");
  } catch (error) {
    if (!isLakeError(error, "failed")) throw error;
    // It then fails on each row, which the rejects show.
    if (known) return known;
    const unknown = /column "(.*)" does not exist/.exec(error.message)?.[1];
    const why = error.message.replace(/^Postgres at \S+: /, "");
    throw mistake(
      rule,
      `the ${what} of ${sourceName(shape)} cannot be used: ${why}.`,
      error.fix ?? (unknown && suggestion(unknown, names.keys())),
    );
  }
}

async function namedExpressions(options: TableOptions, terms: ExpressionTerms): Promise<Partial<TableOptions>> {
  const { shape, rules, earlier, isStrict } = terms;
  const taken = [...(earlier?.compute ?? []), ...(earlier?.oldColumns ?? [])].map(({ attnum }) => attnum);
  let nextAttnum = Math.max(FIRST_COMPUTED - 1, ...taken) + 1;
  const lists = { compute: [] as NamedExpression[], oldColumns: [] as NamedExpression[], unusable: [] as string[] };
  for (const [option, key] of [
    ["compute", "compute"],
    ["old_columns", "oldColumns"],
  ] as const) {
    const entries = new Map(rules.flatMap((rule) => (rule[key] ?? []).map(([name, text]) => [name, { rule, text }])));
    for (const [name, { rule, text }] of entries) {
      const known = earlier?.[key]?.find((each) => each.name === name);
      const isShown = shape.columns.some((column) => column.name === name && !isExcluded(shape, column, options));
      if (key === "compute" && isStrict && !known && isShown)
        throw mistake(
          rule,
          `${sourceName(shape)} has a column ${name} already.`,
          "Give the computed one another name.",
        );
      try {
        const expression = await compiled({ rule, what: `${option}: ${name}`, text, earlier: known }, terms);
        lists[key].push({ ...expression, name, attnum: known?.attnum ?? nextAttnum++ });
      } catch (error) {
        if (isStrict || !isLakeError(error, "usage")) throw error;
        lists.unusable.push(explain(error));
      }
    }
  }
  return Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length > 0));
}

/** Earlier ones stay, for the changes that were written under them and are yet to be applied. */
async function generations({ db, shape, earlier }: ExpressionTerms): Promise<Partial<TableOptions>> {
  const generated = [...(earlier?.generated ?? [])];
  const partitions = [undefined, ...shape.leaves.filter((leaf) => leaf.generated)];
  const unsent = shape.columns.filter(({ streamed }) => !streamed);
  for (const [column, partition] of unsent.flatMap((column) => partitions.map((each) => [column, each] as const))) {
    const [{ attnum }, stamp] = [column, generationIn(partition, column)?.stamp];
    if (!stamp || generated.some((each) => each.attnum === attnum && each.stamp === stamp)) continue;
    const definer = stamp === column.generated?.stamp ? undefined : partition;
    // The look that follows the migration reads it.
    const expression = await generationOf(db, shape, column, definer).catch((error: unknown) => {
      if (!isLakeError(asMigrationConflict(error, shape), "conflict")) throw error;
    });
    if (expression) generated.push({ ...expression, attnum, stamp });
  }
  return generated.length > 0 ? { generated } : {};
}

/** Adds the table's `where`, `compute` and `old_columns`, and the expressions of its generated columns. */
export async function bindExpressions(options: TableOptions, terms: ExpressionTerms): Promise<TableOptions> {
  const rule = terms.rules.findLast(({ where }) => where);
  const where =
    rule?.where && (await compiled({ rule, what: "where:", text: rule.where, earlier: terms.earlier?.where }, terms));
  return {
    ...options,
    ...(where && { where }),
    ...(await namedExpressions(options, terms)),
    ...(await generations(terms)),
  };
}
