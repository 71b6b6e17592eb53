import { LakeError } from "../base/index.js";
import { isBlank, type RowSearch, rowKey, type StoredTable } from "../catalog/index.js";
import { wordsOf } from "../columns/index.js";
import { currentSchema, type Snapshot, snapshotSchema } from "../format/index.js";
import { type Given, givenRelation } from "./query/binder.js";
import { Query } from "./query/query.js";
import { FILE_COLUMN, POSITION_COLUMN, type Source } from "./query/scan.js";
import { currentRows } from "./query/sources.js";
import { parseStatements } from "./syntax/parse.js";
import { type SqlPart, SqlText, sql } from "./syntax/sql-text.js";
import { quoteName, spell } from "./syntax/tokens.js";
import type { Context } from "./transaction/context.js";
import { project } from "./transaction/directory.js";

/** Postgres numbers no column higher. Those above are Lake's own, such as that of `synced_at`. */
const MAX_ATTNUM = 1600;

function conditionOf({ name }: StoredTable, condition: string): SqlPart {
  const [statement, ...others] = parseStatements(`DELETE FROM ${spell(name.name)} WHERE ${condition}`);
  if (statement?.kind !== "delete" || !statement.where || others.length > 0)
    throw new LakeError("usage", `${condition} is not one condition.`);
  return sql`(${statement.where})`;
}

/** Every column of every version under its latest name, each in the type that it had in the snapshot. */
function rowsAt(stored: StoredTable, snapshot?: Snapshot): Source {
  const master = currentRows(project(stored, { kind: "master" })!);
  if (!snapshot) return master;
  const written = snapshotSchema(stored.metadata, snapshot).fields;
  const fields = master.schema.fields.map((field) => {
    const formerIds = stored.model.columns.find((column) => column.field.id === field.id)?.formerFieldIds ?? [];
    const then = written.find(({ id }) => id === field.id || formerIds.includes(id)) ?? field;
    return { ...then, name: field.name, required: false };
  });
  return { ...master, snapshot, schema: { ...master.schema, fields } };
}

/** What tells that a row of these snapshots is one of main's: the key or, without one that has lasted, the whole row. */
function identifyingColumns(
  stored: StoredTable,
  snapshots: readonly Snapshot[],
): { columns: string[]; hasKey: boolean } {
  const { metadata, model } = stored;
  const lasting = currentSchema(metadata).fields.filter(
    ({ id }) =>
      !isBlank(model, id) && snapshots.every((each) => snapshotSchema(metadata, each).fields.some((f) => f.id === id)),
  );
  const key = rowKey(stored).map(({ id }) => id);
  const hasKey = key.length > 0 && key.every((id) => lasting.some((field) => field.id === id));
  const isOfRow = (id: number): boolean =>
    model.mirror?.columns.some(({ fieldId, attnum }) => fieldId === id && attnum <= MAX_ATTNUM) ?? true;
  const fields = lasting.filter(({ id }) => (hasKey ? key.includes(id) : isOfRow(id)));
  return { columns: fields.map(({ name }) => quoteName(name)), hasKey };
}

/** SQL for the rows that one relation has and the other lacks. */
function difference(columns: readonly string[], from: string, other: string): string {
  return `SELECT ${columns.join(", ")} FROM ${from} EXCEPT SELECT ${columns.join(", ")} FROM ${other}`;
}

/** Of the rows that are gone, those that share no value with a row that has come since, and so were not updated. */
function withoutUpdates(columns: readonly string[], then: string, now: string): string {
  const tests = columns.map((column) => `NOT EXISTS (FROM lake_new WHERE lake_new.${column} = lake_old.${column})`);
  return `WITH lake_new AS MATERIALIZED (${difference(columns, now, then)})
    FROM (${difference(columns, then, now)}) lake_old WHERE ${tests.join(" AND ")}`;
}

export async function locateRows(
  context: Context,
  stored: StoredTable,
  { snapshot, condition, deletedSince, sparesUpdates }: RowSearch,
): Promise<Map<string, number[]>> {
  const { name } = stored;
  const source = { ...rowsAt(stored, snapshot), located: true };
  const rows = givenRelation(0, name.name);
  const given: Given[] = [{ name, alias: name.name, source }];
  const tests = condition === undefined ? [] : [conditionOf(stored, condition)];
  if (snapshot && deletedSince) {
    given.push(
      { name, alias: "then", source: rowsAt(stored, deletedSince) },
      { name, alias: "now", source: rowsAt(stored) },
    );
    const { columns, hasKey } = identifyingColumns(stored, [snapshot, deletedSince]);
    const [then, now] = [givenRelation(1, "then"), givenRelation(2, "now")];
    const gone = (sparesUpdates && !hasKey ? withoutUpdates : difference)(columns, then, now);
    const same = columns.map((column) => `lake_gone.${column} IS NOT DISTINCT FROM ${rows}.${column}`).join(" AND ");
    // With no column in common, main has been replaced, and none of its rows are left.
    tests.push(same ? `EXISTS (FROM (${gone}) lake_gone WHERE ${same})` : String(snapshot === deletedSince));
  }
  if (tests.length === 0) return new Map();
  const text = sql`SELECT ${FILE_COLUMN}, ${POSITION_COLUMN} FROM ${rows} WHERE ${SqlText.join(tests, " OR ")}`;
  return Query.using(context, text, given, async (query) => {
    const found = (await query.tasksOf(source)).map(({ file }): [string, number[]] => [file.path, []]);
    for await (const [file, position] of query.select(["*"], ["int", "long"])) {
      const [files, positions] = [wordsOf(file!.values), wordsOf(position!.values)];
      for (let row = 0; row < file!.length; row++) found[files[row]!]![1].push(positions[row * 2]!);
    }
    return new Map(found.filter(([, positions]) => positions.length > 0));
  });
}
