import type { ColumnDefinitionBuilder, Compilable } from "kysely";
import { LakeError } from "../../base/index.js";
import type { Database, Engine, Sql } from "./database.js";

const key = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey().notNull();
const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const zero = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull().defaultTo(0);

/** Append only: a released step never changes. Every table has a primary key, so a publication does it no harm. */
const MIGRATIONS: readonly ((sql: Sql, engine: Engine) => Compilable[])[] = [
  ({ schema }, { sortedText }) => [
    schema.createTable("migrations").addColumn("version", "integer", key),
    schema
      .createTable("namespaces")
      .addColumn("path", sortedText, key)
      .addColumn("parent", sortedText, required)
      .addColumn("properties", "text", required),
    schema.createIndex("namespaces_by_parent").on("namespaces").columns(["parent", "path"]),
    schema
      .createTable("entries")
      .addColumn("uuid", sortedText, key)
      .addColumn("kind", "text", required)
      .addColumn("namespace", sortedText, required)
      .addColumn("name", sortedText, required)
      .addColumn("metadata_location", "text", required)
      .addUniqueConstraint("entries_by_name", ["namespace", "name"]),
    schema.createTable("folders").addColumn("folder", sortedText, key).addColumn("uuid", sortedText, required),
    schema.createIndex("folders_by_uuid").on("folders").column("uuid"),
    schema.createTable("state").addColumn("key", sortedText, key).addColumn("value", "text", required),
    schema
      .createTable("leases")
      .addColumn("name", sortedText, key)
      .addColumn("token", "text", required)
      .addColumn("host", "text", required)
      .addColumn("pid", "integer", required)
      .addColumn("pid_space", "text", required)
      .addColumn("since_ms", "double precision", required)
      .addColumn("expires_ms", "double precision", required),
    schema
      .createTable("requests")
      .addColumn("key", sortedText, key)
      .addColumn("fingerprint", "text", required)
      .addColumn("reply", "text")
      .addColumn("since_ms", "double precision", required),
    schema.createIndex("requests_by_age").on("requests").column("since_ms"),
  ],
  (sql, { sortedText }) => [
    sql.schema.alterTable("entries").addColumn("registered_ms", "double precision", zero),
    sql.schema
      .createTable("head")
      .addColumn("token", "text", key)
      .addColumn("since_ms", "double precision", zero)
      .addColumn("owner", "text")
      .addColumn("revision", "double precision", zero)
      .addColumn("due", "double precision", zero)
      .addColumn("saved", "double precision", zero)
      .addColumn("checkpointed", "double precision", zero)
      .addColumn("file_count", "integer", zero),
    sql.insertInto("head").values({
      token: crypto.randomUUID(),
      since_ms: 0,
      revision: 0,
      due: 0,
      saved: 0,
      checkpointed: 0,
      file_count: 0,
    }),
    sql.schema
      .createTable("unsaved")
      .addColumn("kind", "text", required)
      .addColumn("key", sortedText, required)
      .addColumn("value", "text")
      .addColumn("revision", "double precision", required)
      .addPrimaryKeyConstraint("unsaved_pkey", ["kind", "key"]),
  ],
];

async function appliedSteps(sql: Sql, engine: Engine): Promise<number> {
  if (!(await engine.hasTables(sql))) return 0;
  const applied = (await sql.selectFrom("migrations").select("version").execute()).length;
  if (applied <= MIGRATIONS.length) return applied;
  throw new LakeError("failed", `The catalog ${engine.label} was written by a newer release of Lake`, {
    fix: "Upgrade Lake.",
  });
}

/** Safe when several processes start at once. One that finds nothing to do takes no lock. */
export async function migrate(database: Database): Promise<void> {
  const { engine } = database;
  if ((await database.run((sql) => appliedSteps(sql, engine))) === MIGRATIONS.length) return;
  await database.transaction("names", async (sql) => {
    await engine.prepare(sql);
    for (let step = await appliedSteps(sql, engine); step < MIGRATIONS.length; step++) {
      for (const statement of MIGRATIONS[step]!(sql, engine)) await sql.executeQuery(statement.compile());
      await sql
        .insertInto("migrations")
        .values({ version: step + 1 })
        .execute();
    }
  });
}
