import type { SchemaChange } from "../../catalog/index.js";
import type { ResultColumn, TextRow } from "./rows.js";

export interface Diff {
  readonly table: string;
  readonly from: string;
  readonly to: string;
  readonly columns: readonly SchemaChange[];
  readonly addedRows: number;
  readonly removedRows: number;
  /** Rows whose primary key is on both sides. Without a key, a changed row counts as removed and added. */
  readonly changedRows: number;
  /** The first rows that differ, in the order of the key, each after a `-` or a `+`. */
  readonly sample: { readonly columns: readonly ResultColumn[]; readonly rows: readonly TextRow[] };
}
