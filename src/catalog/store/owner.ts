import { type Owner, readOwner } from "../model/owner.js";
import type { Sql } from "./database.js";

export async function storeOwner(sql: Sql, owner: Owner): Promise<void> {
  const row = { token: owner.token, since_ms: owner.sinceMs, owner: JSON.stringify(owner) };
  await sql.updateTable("head").set(row).execute();
}

export async function storedOwner(sql: Sql): Promise<Owner | undefined> {
  const { owner } = await sql.selectFrom("head").select("owner").executeTakeFirstOrThrow();
  return owner === null ? undefined : readOwner(JSON.parse(owner), "The catalog's owner");
}
