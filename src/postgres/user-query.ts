import { Connection } from "./connection.js";
import type { SourceColumn, SourceType } from "./shape.js";
import { quoteText, sqlFile } from "./sql-file.js";

/** A user's query as something to select from. It may end in a semicolon or a comment. */
export function subquery(query: string): string {
  return `(\n${query.replace(/;\s*(--.*\s*)*$/, "")}\n) query`;
}

/**
 * Runs the action in a read-only snapshot, or in the one that another session exported. Names and row security mean
 * what they do in the role's own sessions.
 */
export function inSnapshot<T>(
  url: string,
  { signal, exported }: { readonly signal: AbortSignal; readonly exported?: string | undefined },
  action: (db: Connection) => Promise<T>,
): Promise<T> {
  const use = async (db: Connection): Promise<T> => {
    const adopt = exported ? `SET TRANSACTION SNAPSHOT ${quoteText(exported)};` : "";
    await db.query(
      `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ${adopt} SET LOCAL search_path TO DEFAULT; SET LOCAL row_security = on`,
    );
    return action(db);
  };
  return Connection.use(url, use, signal, "any");
}

/** The columns of a query's result, numbered from 1. It fails for anything but one SELECT. */
export async function describeQuery(db: Connection, query: string): Promise<SourceColumn[]> {
  const fields = await db.fields(`SELECT * FROM ${subquery(query)} LIMIT 0`);
  const lists = (["dataTypeID", "dataTypeModifier", "tableID", "columnID"] as const).map((key) =>
    fields.map((field) => field[key]),
  );
  const rows = await db.query<{ type: SourceType }>(sqlFile("result-types"), lists);
  return fields.map(({ name }, at) => ({ attnum: at + 1, name, type: rows[at]!.type, notNull: false, streamed: true }));
}
