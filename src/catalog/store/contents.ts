import { sql as raw } from "kysely";
import { LakeError } from "../../base/index.js";
import type { Properties } from "../../format/index.js";
import type { CatalogContents } from "../model/contents.js";
import type { Locations } from "../model/locations.js";
import type { Namespace } from "../model/names.js";
import type { Owner } from "../model/owner.js";
import type { Sql } from "./database.js";
import { claimFolder, insertEntry } from "./entries.js";
import { catalogEntry } from "./journal.js";
import { ensureNamespace } from "./namespaces.js";
import { storeOwner } from "./owner.js";
import { writeState } from "./state.js";

const text = (value: string): ReturnType<typeof raw.lit<string>> => raw.lit(value);

/** One statement, since that is what sees one instant in both databases, whatever their level of isolation. */
export async function exportContents(sql: Sql): Promise<CatalogContents & { readonly revision: number }> {
  const [a, b, c, d] = [text("").as("a"), text("").as("b"), text("").as("c"), text("").as("d")];
  const n = raw.lit(0).$castTo<number>().as("n");
  const rows = await sql
    .selectFrom("entries")
    .select([
      raw<string>`kind`.as("of"),
      "uuid as a",
      "metadata_location as b",
      "namespace as c",
      "name as d",
      "registered_ms as n",
    ])
    .unionAll(sql.selectFrom("folders").select([text("folder").as("of"), "uuid as a", "folder as b", c, d, n]))
    .unionAll(
      sql.selectFrom("namespaces").select([text("namespace").as("of"), "path as a", "properties as b", c, d, n]),
    )
    .unionAll(sql.selectFrom("state").select([text("state").as("of"), "key as a", "value as b", c, d, n]))
    .unionAll(sql.selectFrom("head").select([text("head").as("of"), a, b, c, d, "revision as n"]))
    .execute();
  rows.sort((x, y) => (x.a < y.a ? -1 : x.a > y.a ? 1 : 0));
  const of = (kind: string): typeof rows => rows.filter((row) => row.of === kind);
  const folders = new Map<string, string[]>();
  for (const { a, b } of of("folder")) folders.set(a, [...(folders.get(a) ?? []), b]);
  return {
    revision: of("head")[0]?.n ?? 0,
    namespaces: of("namespace").map(({ a, b }) => ({
      namespace: JSON.parse(a) as Namespace,
      properties: JSON.parse(b) as Properties,
    })),
    entries: (["table", "view"] as const).flatMap((kind) =>
      of(kind).map(({ a, b, c, d, n }) =>
        catalogEntry(
          { kind, uuid: a, metadata_location: b, namespace: c, name: d, registered_ms: n },
          folders.get(a) ?? [],
        ),
      ),
    ),
    state: of("state").map(({ a, b }) => ({ key: a, value: b })),
  };
}

export async function checkEmpty(sql: Sql): Promise<void> {
  if (!(await sql.selectFrom("entries").select("uuid").limit(1).executeTakeFirst())) return;
  throw new LakeError("refused", "The catalog is not empty, and Lake does not overwrite one.", {
    fix: "Stop Lake. Then move the SQLite file aside with its -wal and -shm files, or drop the schema _lake_catalog in Postgres.",
  });
}

/** Only a new checkpoint can follow it in the journal. */
export async function importContents(
  sql: Sql,
  contents: CatalogContents,
  locations: Locations,
  owner: Owner,
): Promise<void> {
  await checkEmpty(sql);
  // A child would make its parent, without the parent's properties.
  for (const { namespace, properties } of contents.namespaces.toSorted(
    (a, b) => a.namespace.length - b.namespace.length,
  ))
    await ensureNamespace(sql, namespace, properties);
  for (const entry of contents.entries) {
    await insertEntry(sql, entry, true);
    for (const folder of entry.folders) await claimFolder(sql, entry.uuid, locations.folder(folder, false));
  }
  await sql.updateTable("entries").set({ registered_ms: Date.now() }).execute();
  await writeState(sql, contents.state);
  await storeOwner(sql, owner);
  await sql.updateTable("head").set({ saved: 0, checkpointed: 0 }).execute();
}
