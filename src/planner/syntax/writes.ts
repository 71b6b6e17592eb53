import type { Cursor } from "./cursor.js";
import { errorAt } from "./place.js";
import type { Assignment, Fragment, MergeAction, MergeClause, Name, Parsed, Row, TableReference } from "./statement.js";
import { is, isName } from "./tokens.js";

/** Clauses that DuckDB has and Lake lacks. A fragment ends at one, so that the error points there. */
const UNSUPPORTED = ["RETURNING", "ON CONFLICT"];
const QUERY_WORDS = ["SELECT", "WITH", "FROM", "VALUES", "TABLE", "("];

function finished<T>(cursor: Cursor, statement: T): T {
  const clause = UNSUPPORTED.find((phrase) => cursor.sees(phrase));
  if (!clause) return statement;
  const fix = clause === "RETURNING" ? "Select the rows in a statement of their own." : "Use MERGE INTO.";
  throw errorAt(cursor.peek(), "invalid", `Lake has no ${clause}.`, fix);
}

function value(cursor: Cursor, ...until: string[]): Fragment | "default" {
  return cursor.accept("DEFAULT") ? "default" : cursor.fragment("a value", ",", ...until);
}

function row(cursor: Cursor): Row {
  const first = cursor.peek();
  const values = cursor.parenthesized(() => value(cursor));
  return { values, place: cursor.since(first) };
}

function columnList(cursor: Cursor): Name[] | undefined {
  if (!cursor.sees("(") || QUERY_WORDS.some((word) => is(cursor.peek(1), word))) return undefined;
  return cursor.parenthesized(() => cursor.name("a column name"));
}

function target(cursor: Cursor, ...followers: string[]): TableReference {
  const table = cursor.name("a table name");
  // A bare word is an alias only before the clause that must follow; otherwise it is a slip of that clause's keyword.
  const bare = isName(cursor.peek()) && !followers.some((word) => cursor.sees(word));
  const aliased = cursor.accept("AS") || (bare && followers.some((word) => is(cursor.peek(1), word)));
  return { table, alias: aliased ? cursor.identifier("an alias").value : undefined };
}

function assignments(cursor: Cursor, ...until: string[]): Assignment[] {
  return cursor.list(() => {
    const column = cursor.name("a column name");
    cursor.expect("=");
    return { column, value: value(cursor, ...until, ...UNSUPPORTED) };
  });
}

function filter(cursor: Cursor, joiner: string): { from: Fragment | undefined; where: Fragment | undefined } {
  const from = cursor.accept(joiner) ? cursor.fragment("a table", "WHERE", ...UNSUPPORTED) : undefined;
  return { from, where: cursor.accept("WHERE") ? cursor.fragment("a condition", ...UNSUPPORTED) : undefined };
}

export function parseInsert(cursor: Cursor): Parsed {
  const overwrite = !cursor.accept("INTO");
  if (overwrite) cursor.expect("OVERWRITE");
  if (cursor.sees("TABLE")) cursor.next();
  const table = cursor.name("a table name");
  const columns = cursor.accept("BY NAME") ? "by-name" : columnList(cursor);
  if (columns !== "by-name" && cursor.accept("VALUES")) {
    const rows = [row(cursor)];
    while (cursor.accept(",") && !cursor.atStatementEnd()) rows.push(row(cursor));
    return finished(cursor, { kind: "insert", table, overwrite, columns, rows });
  }
  if (!QUERY_WORDS.some((word) => cursor.sees(word))) throw cursor.unexpected("a query");
  return finished(cursor, {
    kind: "insert",
    table,
    overwrite,
    columns,
    rows: cursor.fragment("a query", ...UNSUPPORTED),
  });
}

export function parseUpdate(cursor: Cursor): Parsed {
  const updated = target(cursor, "SET");
  cursor.expect("SET");
  const changes = assignments(cursor, "FROM", "WHERE");
  return finished(cursor, { kind: "update", ...updated, assignments: changes, ...filter(cursor, "FROM") });
}

export function parseDelete(cursor: Cursor): Parsed {
  cursor.expect("FROM");
  return finished(cursor, { kind: "delete", ...target(cursor, "WHERE", "USING"), ...filter(cursor, "USING") });
}

export function parseTruncate(cursor: Cursor): Parsed {
  cursor.accept("TABLE");
  return { kind: "delete", table: cursor.name("a table name"), alias: undefined, from: undefined, where: undefined };
}

function mergeAction(cursor: Cursor, hasTarget: boolean, hasSource: boolean): MergeAction {
  const wholeRow = (): boolean =>
    hasSource && (cursor.accept("*", "SET *", "BY NAME") || cursor.sees("WHEN") || cursor.atStatementEnd());
  if (hasTarget && cursor.accept("UPDATE")) {
    if (wholeRow()) return { kind: "update", assignments: "*" };
    cursor.expect("SET");
    return { kind: "update", assignments: assignments(cursor, "WHEN") };
  }
  if (hasTarget && cursor.accept("DELETE")) return { kind: "delete" };
  if (!hasTarget && cursor.accept("INSERT")) {
    if (wholeRow()) return { kind: "insert", columns: undefined, row: "*" };
    const columns = columnList(cursor);
    cursor.expect("VALUES");
    return { kind: "insert", columns, row: row(cursor) };
  }
  cursor.expect("DO NOTHING");
  return { kind: "nothing" };
}

function mergeClause(cursor: Cursor): MergeClause {
  const not = cursor.accept("NOT");
  cursor.expect("MATCHED");
  const bySource = not && cursor.accept("BY SOURCE");
  if (not && !bySource) cursor.accept("BY TARGET");
  const condition = cursor.accept("AND") ? cursor.fragment("a condition", "THEN") : undefined;
  cursor.expect("THEN");
  const when = bySource ? "not-matched-by-source" : not ? "not-matched" : "matched";
  return { when, condition, action: mergeAction(cursor, when !== "not-matched", !bySource) };
}

export function parseMerge(cursor: Cursor): Parsed {
  cursor.expect("INTO");
  const merged = target(cursor, "USING");
  cursor.expect("USING");
  const source = cursor.fragment("a table or a query", "ON", "USING", "WHEN");
  const byCondition = cursor.accept("ON");
  if (!byCondition) cursor.expect("USING");
  const on = byCondition
    ? cursor.fragment("a condition", "WHEN")
    : cursor.parenthesized(() => cursor.name("a column name"));
  cursor.expect("WHEN");
  const clauses = [mergeClause(cursor)];
  while (cursor.accept("WHEN")) clauses.push(mergeClause(cursor));
  return finished(cursor, { kind: "merge", ...merged, source, on, clauses });
}
