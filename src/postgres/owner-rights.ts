import { LakeError } from "../base/index.js";
import type { Connection } from "./connection.js";
import { sqlState } from "./errors.js";
import type { Expression } from "./expressions.js";
import { sqlFile } from "./sql-file.js";

const NOT_PERMITTED = "42501";

/**
 * Whether an expression can run code that a user wrote: a function, an operator, a cast or a domain's check. Postgres
 * printed it under the pinned search path, so all but its own objects have their schema before them.
 */
export function namesUserObjects({ expression, columns }: Expression): boolean {
  const texts = [expression, ...columns.map(({ type }) => type)];
  return texts.some((text) => text.replace(/'[^']*'|"[^"]*"|\bpg_catalog\.|\b\d+\.\d+/g, " ").includes("."));
}

/**
 * A table's owner, as SQL spells it; undefined if that role has the rights of Lake's anyway. For a table that has been
 * dropped, it is a role that is granted nothing by default.
 */
export function lesserOwner(db: Connection, table: number): Promise<string | undefined> {
  return db.value(
    `SELECT quote_ident(rolname) FROM pg_roles
     WHERE oid = coalesce((SELECT relowner FROM pg_class WHERE oid = $1), 'pg_database_owner'::regrole)
       AND NOT rolsuper AND rolname <> current_user`,
    [table],
  );
}

/**
 * Begins a transaction that has the function `pg_temp.lake_as_owner`, for the action to use and roll back. Code can
 * undo a SET ROLE, but cannot leave the role of a SECURITY DEFINER function.
 */
export async function withOwnerFunction<T>(db: Connection, owner: string, action: () => Promise<T>): Promise<T> {
  try {
    await db.query(`BEGIN; ${sqlFile("as-owner")}; ALTER FUNCTION pg_temp.lake_as_owner OWNER TO ${owner}`);
  } catch (error) {
    await db.query("ROLLBACK");
    if (sqlState(error) !== NOT_PERMITTED) throw error;
    throw new LakeError(
      "invalid",
      `Lake cannot evaluate an expression with the rights of the table's owner, ${owner}.`,
      {
        fix: `Grant ${owner} to Lake's role, and TEMPORARY on the database to both.`,
      },
    );
  }
  // A prepared statement outlives the rollback, and one in place of Lake's own would run with Lake's rights.
  return action().finally(async () => {
    if (!(await db.value("SELECT EXISTS (SELECT FROM pg_prepared_statements WHERE from_sql)"))) return;
    db.cut();
    throw new LakeError("invalid", "A function in one of its expressions has prepared a statement in Lake's session.", {
      fix: "Take PREPARE out of the function, or exclude the column.",
    });
  });
}
