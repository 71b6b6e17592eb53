import type { Connection } from "./connection.js";
import { sqlFile } from "./sql-file.js";

export interface TableColumns {
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly { readonly name: string; readonly type: string; readonly inKey: boolean }[];
}

/** Needs no rights, and nothing of Lake's in the source. */
export function listColumns(db: Connection): Promise<TableColumns[]> {
  return db.query(sqlFile("columns"));
}
