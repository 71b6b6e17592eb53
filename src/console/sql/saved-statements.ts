import { linkTo } from "../client/address.js";

const SQL_KEY = "lake.sql";
const HISTORY_KEY = "lake.sql-history";
const HISTORY_LENGTH = 12;
/** A tab's storage holds a few megabytes in all. */
const LONGEST_KEPT = 100_000;

export function savedSql(): string {
  return sessionStorage.getItem(SQL_KEY) ?? "";
}

export function saveSql(sql: string): void {
  if (sql.length <= LONGEST_KEPT) sessionStorage.setItem(SQL_KEY, sql);
}

/** SQL never travels in the address, so no link from elsewhere can put a statement in the box. */
export function openInSqlBox(sql: string): void {
  saveSql(sql);
  location.hash = linkTo("sql");
}

/** Latest first. */
export function recentStatements(): string[] {
  return JSON.parse(sessionStorage.getItem(HISTORY_KEY) ?? "[]");
}

export function rememberStatement(sql: string): void {
  if (sql.length > LONGEST_KEPT) return;
  sessionStorage.setItem(
    HISTORY_KEY,
    JSON.stringify([...new Set([sql, ...recentStatements()])].slice(0, HISTORY_LENGTH)),
  );
}
