import { LakeError } from "../base/index.js";
import { findTable, nameParts, nearestTable, placeName, SYSTEM_NAMESPACE, type TableName } from "../catalog/index.js";

/** The table that a command's argument means, as in SQL: `public.orders`, or `orders` while only one is so named. */
export function chooseTable<T extends { readonly name: TableName }>(argument: string, tables: readonly T[]): T {
  const table = findTable(argument, tables);
  if (table) return table;
  throw new LakeError("usage", `There is no table ${argument}.`, {
    fix: nearestTable(argument, tables) ?? '`lake sql "SHOW TABLES"` lists them.',
  });
}

/** A table that need not exist yet. A bare name never means one of Lake's own, which take no rows. */
export function tableToFill(argument: string, tables: readonly { readonly name: TableName }[]): TableName {
  const parts = nameParts(argument);
  if (!parts)
    throw new LakeError("usage", `${argument || "That"} is not a table's name.`, {
      fix: "Write it as namespace.table.",
    });
  const fillable = tables.filter(({ name }) => name.namespace[0] !== SYSTEM_NAMESPACE);
  return (
    findTable(argument, fillable)?.name ??
    placeName(
      tables.map(({ name }) => name.namespace),
      parts,
    )
  );
}
