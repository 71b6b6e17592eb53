import { currentSnapshot, type Field, scalarToJson, type Type } from "../../format/index.js";
import { planScan } from "../../reader/index.js";
import { evaluate } from "../engine/constants.js";
import { shownType } from "../engine/duck-types.js";
import { errorAt, textAt } from "../syntax/place.js";
import { SqlText } from "../syntax/sql-text.js";
import type { Fragment } from "../syntax/statement.js";
import { is, tokenize } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import { label, type Table } from "../transaction/directory.js";
import { readerFor } from "../transaction/reach.js";
import { rewriteFiles } from "./rewrite-files.js";

const CLOCK_WORD = /^(current_(date|time|timestamp)|localtime|localtimestamp)$/i;
const CHANGING_FUNCTION = /^(now|today|random|nextval|uuid.*|gen_random_uuid|get_current_.*|transaction_timestamp)$/i;

/** A DEFAULT as Iceberg writes a value in JSON. Undefined for none, and for NULL. */
export async function evaluateDefault(
  context: Context,
  expression: Fragment | undefined,
  type: Type,
): Promise<unknown> {
  if (!expression || textAt(expression).toUpperCase() === "NULL") return undefined;
  if (typeof type !== "string")
    throw errorAt(expression, "refused", `A column of type ${shownType(type)} can have no default but NULL.`);
  const changes = tokenize(textAt(expression)).some(
    ({ kind, value }, index, tokens) =>
      kind === "word" && (CLOCK_WORD.test(value) || (CHANGING_FUNCTION.test(value) && is(tokens[index + 1], "("))),
  );
  if (changes)
    throw errorAt(
      expression,
      "refused",
      "A default in Iceberg is one fixed value, and this changes from row to row.",
      "Give it in each INSERT instead.",
    );
  const value = await evaluate(context.engine, SqlText.join([expression]), type);
  return value === null ? undefined : scalarToJson(type, value);
}

/**
 * Writes a new column's default into every file, since before format 3 a file that lacks a column reads as NULL.
 * Gives the number of files that it replaced.
 */
export async function fillDefault(context: Context, table: Table, column: Field): Promise<number> {
  const { metadata, stored } = table;
  const tasks = await planScan(readerFor(context, label(table.name), stored), metadata, currentSnapshot(metadata));
  await rewriteFiles(context, table, tasks, (field) =>
    field.id === column.id ? { ...field, "initial-default": column["write-default"] } : field,
  );
  return tasks.length;
}
