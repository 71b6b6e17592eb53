import { z } from "zod";
import { asDecimal, decimalType } from "../../format/index.js";
import { jsonSchemaOf, writtenAs } from "./forms.js";
import { flag, list, named, oneOf, parsed, text } from "./values.js";

function lakeType(value: string): string | undefined {
  const name = value.toLowerCase();
  const decimal = asDecimal(name);
  if (!decimal) return ["string", "long", "double"].includes(name) ? name : undefined;
  const { precision, scale } = decimal;
  return precision >= 1 && precision <= 38 && scale <= precision ? decimalType(precision, scale) : undefined;
}

/** As Spark writes them: `days(at)` is `day(at)`, and the size may come first or last. */
function partitionTerm(value: string): { column: string; transform: string } | undefined {
  const unquoted = (name: string): string => /^"(.*)"$/s.exec(name)?.[1]?.replaceAll('""', '"') ?? name;
  const [, call, inner] = /^([a-z]+)\s*\(\s*(.+?)\s*\)$/is.exec(value) ?? [];
  if (!call)
    return value === "" || (/[()]/.test(value) && unquoted(value) === value)
      ? undefined
      : { column: unquoted(value), transform: "identity" };
  const transform = call.toLowerCase().replace(/^(year|month|day|hour)s$/, "$1");
  if (/^(identity|year|month|day|hour|void)$/.test(transform)) return { column: unquoted(inner!), transform };
  const sized =
    /^(?<size>\d{1,9})\s*,\s*(?<column>.+)$/s.exec(inner!) ?? /^(?<column>.+?)\s*,\s*(?<size>\d{1,9})$/s.exec(inner!);
  const size = Number(sized?.groups?.size);
  return /^(bucket|truncate)$/.test(transform) && size > 0
    ? { column: unquoted(sized!.groups!.column!), transform: `${transform}[${size}]` }
    : undefined;
}

const PARTITION_FORM =
  'a column, or in quotes year(c), month(c), day(c), hour(c), "bucket(16, c)" or "truncate(10, c)"';

const ruleSchema = z
  .strictObject({
    from: text.describe("A source table or a pattern, such as public.users."),
    to: text.optional().describe("The lake's name for it: schema.table, or schema.*."),
    exclude: list(text).optional().describe("Columns to leave out. * stands for any characters."),
    columns: list(text).optional().describe("The only columns to mirror."),
    mask: named(oneOf("hash", "redact")).describe("Columns whose values are hidden, and how."),
    reveal: list(text).optional().describe("Later columns that only look like excluded or masked ones."),
    where: text.optional().describe("A SQL condition that a row must meet."),
    compute: named(text).describe("Further columns, each with the SQL expression that gives it."),
    old_columns: named(text).describe(
      "For columns that are dropped or retyped, the SQL that gives old versions their values.",
    ),
    types: named(parsed('string, long, double or, in quotes, "decimal(p, s)" with s ≤ p ≤ 38', lakeType)).describe(
      "Other lake types, by column.",
    ),
    partition_by: list(parsed(PARTITION_FORM, partitionTerm))
      .optional()
      .describe("Partitions the lake table, as by month(created_at)."),
    history: flag.optional().describe("Keeps every change in a second table, whose name ends in _history."),
  })
  .refine(
    ({ from, types, mask, compute, old_columns, ...others }) =>
      !from.startsWith("!") ||
      types.size + mask.size + compute.size + old_columns.size + Object.keys(others).length === 0,
    "leaves tables out, so it takes no options",
  )
  .refine(({ exclude, columns }) => !(exclude && columns), "takes exclude or columns, not both");

export const tableSchema = writtenAs(
  z.preprocess((input) => (typeof input === "string" ? { from: input } : input), ruleSchema),
  () => ({ anyOf: [{ type: "string" }, jsonSchemaOf(ruleSchema)] }),
);
