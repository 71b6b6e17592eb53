import { LakeError } from "../../base/index.js";
import type { StateChange } from "../model/commit.js";
import type { StateRow } from "../model/contents.js";
import { isStorable } from "../model/names.js";
import type { Sql } from "./database.js";
import { noteChange } from "./journal.js";

const ROWS_PER_STATEMENT = 500;
/** Postgres indexes at most about 2,700 bytes. */
const MAX_KEY_BYTES = 2000;

export async function readState(sql: Sql, key: string): Promise<string | undefined> {
  if (!isStorable(key)) return undefined;
  return (await sql.selectFrom("state").select("value").where("key", "=", key).executeTakeFirst())?.value;
}

/** The first text after all that start with the prefix, in the order of code points. */
function afterPrefix(prefix: string): string | undefined {
  const points = Array.from(prefix, (character) => character.codePointAt(0)!);
  const last = points.findLastIndex((point) => point < 0x10ffff);
  if (last === -1) return undefined;
  return String.fromCodePoint(...points.slice(0, last), points[last] === 0xd7ff ? 0xe000 : points[last]! + 1);
}

export async function listState(sql: Sql, prefix: string): Promise<StateRow[]> {
  if (!isStorable(prefix)) return [];
  const from = sql.selectFrom("state").select(["key", "value"]).where("key", ">=", prefix).orderBy("key");
  const end = afterPrefix(prefix);
  return (end === undefined ? from : from.where("key", "<", end)).execute();
}

export async function writeState(sql: Sql, changes: readonly StateChange[]): Promise<void> {
  // In one order for all, so that two commits do not deadlock. The last change to a key wins.
  const latest = [...new Map(changes.map((change) => [change.key, change])).values()];
  latest.sort((a, b) => (a.key < b.key ? -1 : 1));
  for (const { key, value } of latest)
    if (!isStorable(key) || !isStorable(value ?? "") || Buffer.byteLength(key) > MAX_KEY_BYTES)
      throw new LakeError("invalid", `The state row ${JSON.stringify(key.slice(0, 80))} cannot be stored`, {
        fix: `Use Unicode text without NUL, and a key of at most ${MAX_KEY_BYTES} bytes.`,
      });
  for (let start = 0; start < latest.length; start += ROWS_PER_STATEMENT) {
    const chunk = latest.slice(start, start + ROWS_PER_STATEMENT);
    const written = chunk.flatMap(({ key, value }) => (value === undefined ? [] : [{ key, value }]));
    const deleted = chunk.flatMap(({ key, value }) => (value === undefined ? [key] : []));
    for (const row of await upsertRows(sql, written)) noteChange(sql, { kind: "state", ...row });
    for (const { key } of await deleteRows(sql, deleted)) noteChange(sql, { kind: "state", key });
  }
}

/** Gives the rows that were not so already. */
async function upsertRows(sql: Sql, rows: readonly StateRow[]): Promise<StateRow[]> {
  if (rows.length === 0) return [];
  const changed = await sql
    .insertInto("state")
    .values(rows)
    .onConflict((conflict) =>
      conflict
        .column("key")
        .doUpdateSet((row) => ({ value: row.ref("excluded.value") }))
        .whereRef("state.value", "!=", "excluded.value"),
    )
    .returning("key")
    .execute();
  const keys = new Set(changed.map(({ key }) => key));
  return rows.filter(({ key }) => keys.has(key));
}

async function deleteRows(sql: Sql, keys: readonly string[]): Promise<{ key: string }[]> {
  return keys.length === 0 ? [] : sql.deleteFrom("state").where("key", "in", keys).returning("key").execute();
}
