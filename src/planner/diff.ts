import { schemaChanges, successorsOf } from "../catalog/index.js";
import type { Field, Schema } from "../format/index.js";
import { differsFrom, planScan } from "../reader/index.js";
import { sqlType } from "./engine/duck-types.js";
import type { Diff } from "./output/diff.js";
import { givenRelation } from "./query/binder.js";
import { Query } from "./query/query.js";
import type { Source } from "./query/scan.js";
import { pastRows } from "./query/sources.js";
import { widened } from "./schema/widen.js";
import { parseName } from "./syntax/parse.js";
import { sql } from "./syntax/sql-text.js";
import { quoteString } from "./syntax/tokens.js";
import type { Context } from "./transaction/context.js";
import { label, resolveTable } from "./transaction/directory.js";

/** The columns of both sides, under the newer names and the wider types. */
function bothSchemas(from: Schema, to: Schema): Schema {
  const kept = to.fields.map((field): Field => {
    const other = from.fields.find(({ id }) => id === field.id);
    return { ...field, type: (other && widened(field.type, other.type)) ?? field.type };
  });
  const dropped = from.fields
    .filter((field) => !kept.some(({ id }) => id === field.id))
    .map((field) => (kept.some(({ name }) => name === field.name) ? { ...field, name: `${field.name} (old)` } : field));
  return { ...to, fields: [...kept, ...dropped] };
}

async function differingFiles({ io }: Context, schema: Schema, sides: readonly Source[]): Promise<Source[]> {
  const plans = await Promise.all(sides.map(({ metadata, snapshot }) => planScan(io, metadata, snapshot)));
  return sides.map((side, index) => ({ ...side, schema, keeps: differsFrom(plans[1 - index]!) }));
}

export async function diffRefs(
  context: Context,
  name: string,
  from: string,
  to: string,
  sampleRows = 20,
): Promise<Diff> {
  const table = await resolveTable(context.transaction, parseName(name));
  const side = (point: string): Promise<Source> =>
    pastRows(context, table, { takes: "anything", literal: point, value: sql`${quoteString(point)}` });
  const [before, after] = [await side(from), await side(to)];
  const schema = bothSchemas(before.schema, after.schema);
  const sources = await differingFiles(context, schema, [before, after]);

  const aliases = schema.fields.map(({ id }) => `c${id}`);
  const key = aliases.filter((_, index) => schema["identifier-field-ids"]?.includes(schema.fields[index]!.id));
  const only = (sign: string, own: number): string =>
    `SELECT '${sign}', * FROM (FROM ${givenRelation(own, "side")} EXCEPT ALL FROM ${givenRelation(1 - own, "side")})`;
  const paired = key.length > 0 ? `count(DISTINCT sign) OVER (PARTITION BY ${key}) = 2` : "false";
  const text = `SELECT *, ${paired} AS paired FROM (${only("-", 0)} UNION ALL ${only("+", 1)}) AS differing (sign, ${aliases})`;
  return Query.using(
    context,
    text,
    sources.map((source) => ({ name: table.name, alias: "side", source })),
    async (query) => {
      const tests = ["sign = '+' AND NOT paired", "sign = '-' AND NOT paired", "sign = '+' AND paired"];
      const [counts] = await query.selectText(tests.map((test) => `count(*) FILTER (${test})`));
      const [addedRows = 0, removedRows = 0, changedRows = 0] = counts!.map(Number);
      const order = [...(key.length > 0 ? key : aliases.slice(0, 1)), "sign DESC", ...aliases];
      const rows = await query.selectText(["sign", ...aliases], `ORDER BY ${order} LIMIT ${sampleRows}`);
      const columns = [
        { name: "", type: "VARCHAR" },
        ...schema.fields.map((field) => ({ name: field.name, type: sqlType(field.type) })),
      ];
      const changes = schemaChanges(before.schema, after.schema, successorsOf(table.stored.model));
      return {
        table: label(table.name),
        from,
        to,
        columns: changes,
        addedRows,
        removedRows,
        changedRows,
        sample: { columns, rows },
      };
    },
  );
}
