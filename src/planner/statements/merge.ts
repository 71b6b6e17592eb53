import { currentSchema, type Field } from "../../format/index.js";
import { defaultLiteral } from "../engine/literals.js";
import { Query } from "../query/query.js";
import { errorAt } from "../syntax/place.js";
import { type SqlPart, SqlText, sql } from "../syntax/sql-text.js";
import type { Fragment, MergeAction, MergeClause, Name, Statement } from "../syntax/statement.js";
import { is, isName, quoteName, tokenize } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import { label } from "../transaction/directory.js";
import { insertedFields, rowValues } from "./insert.js";
import { refuseOnMirror } from "./mirrored.js";
import { castTo, writtenFields } from "./row-values.js";
import { applyChanges, resolveTarget, type TargetTable, updatedValues } from "./update.js";

interface Merging {
  readonly target: TargetTable;
  readonly fields: readonly Field[];
  readonly sourceAlias: string;
  /** The source's columns that the target has too, for `*`. */
  readonly shared: readonly Name[];
}

/** The last name outside brackets: `s` in `(SELECT …) AS s (a, b)`, and `changes` in `staging.changes`. */
function aliasOf({ source, offset, length }: Fragment): string {
  let [depth, alias] = [0, "unnamed_subquery"];
  for (const token of tokenize(source.slice(offset, offset + length))) {
    depth += Number(is(token, "(")) - Number(is(token, ")"));
    if (depth === 0 && isName(token)) alias = token.value;
  }
  return alias;
}

function newValues({ target, fields, sourceAlias, shared }: Merging, action: MergeAction): SqlPart[] {
  const fromSource = ({ parts, place }: Name): SqlText =>
    SqlText.standingFor(place, `${quoteName(sourceAlias)}.${quoteName(parts[0]!)}`);
  if (action.kind === "update")
    return updatedValues(
      target,
      fields,
      action.assignments === "*" ? shared.map((column) => ({ column, value: fromSource(column) })) : action.assignments,
    );
  if (action.kind !== "insert") return fields.map(({ type }) => castTo(type, "NULL"));
  const given = insertedFields(target.table, action.row === "*" ? shared : action.columns);
  const values =
    action.row === "*"
      ? shared.map((column, index) => castTo(given[index]!.type, fromSource(column)))
      : rowValues(given, action.row);
  return fields.map(
    (field) => values[given.findIndex(({ id }) => id === field.id)] ?? defaultLiteral(field, "write-default"),
  );
}

/** The change that the first clause to apply makes to a row, as one struct, so that each condition is evaluated once. */
function firstChange(merging: Merging, clauses: readonly MergeClause[]): SqlText {
  const cases = clauses.map(({ condition, action }) => {
    const values = newValues(merging, action).map((value, index) => sql`, c${String(index)}: ${value}`);
    const acts = `acts: ${action.kind !== "nothing"}, writes: ${action.kind !== "delete"}`;
    return sql`WHEN (${condition ?? "true"}) THEN {${acts}${SqlText.join(values)}}`;
  });
  return sql`CASE ${SqlText.join(cases, " ")} END`;
}

async function sharedColumns(
  context: Context,
  { source, clauses }: Statement<"merge">,
  fields: readonly Field[],
): Promise<Name[]> {
  const starred = clauses.some(
    ({ action }) => ("row" in action && action.row === "*") || ("assignments" in action && action.assignments === "*"),
  );
  if (!starred) return [];
  const columns = await Query.using(context, sql`SELECT * FROM ${source}`, [], async (query) => query.columns);
  const shared = columns.filter((column) =>
    fields.some(({ name }) => name.toLowerCase() === column.name.toLowerCase()),
  );
  if (shared.length > 0) return shared.map(({ name }) => ({ parts: [name], place: source }));
  throw errorAt(
    source,
    "invalid",
    "The source has no column with a name that the table has.",
    "Rename its columns, or list the values.",
  );
}

export async function merge(context: Context, statement: Statement<"merge">): Promise<void> {
  const { source, on, clauses } = statement;
  const target = await resolveTarget(context, statement);
  const { table, relation, location, alias } = target;
  if (clauses.some(({ action }) => action.kind === "insert" || action.kind === "delete"))
    refuseOnMirror(table, statement.table.place);
  const fields = writtenFields(label(table.name), currentSchema(table.metadata).fields);
  const sourceAlias = aliasOf(source);
  const merging = { target, fields, sourceAlias, shared: await sharedColumns(context, statement, fields) };

  const other = `_lake_source AS ${quoteName(sourceAlias)}`;
  const equal = ({ place }: Name): SqlText => sql`${quoteName(alias)}.${place} = ${quoteName(sourceAlias)}.${place}`;
  const condition = "source" in on ? on : SqlText.join(on.map(equal), " AND ");
  // Three joins rather than one, so that each clause sees only the rows that it has: INSERT cannot name the target.
  const joins = [
    ["matched", location, `${relation} JOIN ${other}`],
    ["not-matched", "NULL::INTEGER, NULL::BIGINT", `${other} ANTI JOIN ${relation}`],
    ["not-matched-by-source", location, `${relation} ANTI JOIN ${other}`],
  ] as const;
  const parts = joins.flatMap(([when, place, join]) => {
    const own = clauses.filter((clause) => clause.when === when);
    return own.length === 0 ? [] : [sql`SELECT ${place}, ${firstChange(merging, own)} FROM ${join} ON (${condition})`];
  });
  const values = fields.map((_, index) => `, change.c${index}`).join("");
  const text = sql`WITH _lake_source AS MATERIALIZED (SELECT * FROM ${source})
    SELECT file, position, change.writes${values}
    FROM (${SqlText.join(parts, " UNION ALL ")}) AS changes (file, position, change) WHERE change.acts`;
  await applyChanges(context, target, fields, text, source, "merge");
}
