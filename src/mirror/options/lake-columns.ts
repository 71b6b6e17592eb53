import { type CopiedColumn, mappedType, OID, type SourceColumn } from "../../postgres/index.js";
import type { TableOptions } from "./options.js";

/**
 * The columns of `soft_delete` and `synced_at` pass for source columns whose value is a constant. Their attnums lie above
 * any that Postgres gives, which keeps them last.
 */
export const DELETED = 32001;
export const SYNCED_AT = 32002;

/**
 * So do the results of expressions, whose attnums lie in between: first those of the config, then the casts to old
 * types.
 */
export const FIRST_COMPUTED = 10001;
export const FIRST_FORMER = 24001;

export const TRUE = Buffer.from("t");

export function isLakeColumn({ attnum }: { readonly attnum: number }): boolean {
  return attnum >= DELETED;
}

export function isComputed({ attnum }: { readonly attnum: number }): boolean {
  return attnum >= FIRST_COMPUTED && attnum < DELETED;
}

/** Whether only old versions show it. Older rows have their last values there, so it tells no row from another. */
export function isFormer({ attnum }: { readonly attnum: number }): boolean {
  return attnum >= FIRST_FORMER && attnum < DELETED;
}

export function computedSource({ attnum, name, type }: Pick<SourceColumn, "attnum" | "name" | "type">): SourceColumn {
  return { attnum, name, type, notNull: false, streamed: false };
}

export function lakeColumns({ deletedColumn, syncedAtColumn }: TableOptions): CopiedColumn[] {
  const define = (attnum: number, name: string | undefined, oid: number, sql: string): CopiedColumn[] => {
    const type = { oid, modifier: -1, sql, baseOid: oid, baseModifier: -1 };
    const source: SourceColumn | undefined = name ? { attnum, name, type, notNull: true, streamed: true } : undefined;
    return source ? [{ source, type: mappedType(type, false) }] : [];
  };
  return [
    ...define(DELETED, deletedColumn, OID.bool, "boolean"),
    ...define(SYNCED_AT, syncedAtColumn, OID.timestamptz, "timestamptz"),
  ];
}

/** What a row that is written now has in one of them, as Postgres would print it. */
export function lakeValue(attnum: number): Buffer {
  return Buffer.from(attnum === DELETED ? "f" : new Date().toISOString().replace("T", " ").replace("Z", "+00"));
}
