import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { currentSchema } from "../../src/format/index.js";
import { TableEdit } from "../../src/writer/index.js";
import { field, named, struct } from "../support/catalog.js";
import { sqlLake } from "./sql-lake.js";

async function lakeWithFile() {
  const lake = await sqlLake();
  const file = join(lake.folder, "mine.csv");
  writeFileSync(file, "c\nprivate\n");
  await lake.sql("CREATE TABLE t AS SELECT 'open' AS c");
  /** As a REST client does. */
  const store = async (name: string, sql: string) => {
    if (await lake.catalog.findView(named(name))) await lake.catalog.dropView(named(name));
    const representations = [{ type: "sql", dialect: "duckdb", sql }];
    const version = { "version-id": 1, "schema-id": 0, "timestamp-ms": 1, summary: { "engine-name": "lake" } };
    await lake.catalog.createView(named(name), {
      schema: struct(field(1, "c", "string")),
      version: { ...version, representations, "default-namespace": ["public"] },
    });
  };
  return { ...lake, file, store };
}

test("a view that a client stored reads tables, and none of its reader's files", async () => {
  const { file, store, sql, refusal } = await lakeWithFile();
  await sql(`CREATE VIEW own AS FROM '${file}'`);
  for (const query of [
    `SELECT content FROM read_text('${file}')`,
    `FROM '${file}'`,
    `SELECT (SELECT max(c) FROM system.main."READ_CSV"('${file}')) FROM t`,
    `WITH RECURSIVE "${file}" AS (FROM "${file}" UNION FROM "${file}") FROM "${file}"`,
    `FROM query_table('${file}')`,
    `SELECT bin FROM histogram('${file}', c)`,
    `SELECT min FROM (SUMMARIZE '${file}')`,
    `SELECT json_serialize_plan('FROM ''${file}''')::VARCHAR`,
    `FROM (PIVOT t ON c IN (FROM '${file}'))`,
    "FROM own",
  ]) {
    await store("report", query);
    await store("outer_report", "FROM report");
    for (const statement of ["FROM report", "FROM own, outer_report", "CREATE VIEW around AS FROM report"])
      expect(await refusal(statement), query).toMatch(/^refused: The view public\.\w+ can read tables only/);
  }
  await store("report", "WITH n AS (FROM range(1)) SELECT c FROM t, n, unnest([1])");
  expect(await sql(`FROM report UNION ALL FROM '${file}'`)).toEqual(["open", "private"]);
});

test("a view made with lake sql reads files, until a client changes it or it is dropped", async () => {
  const { file, store, sql, refusal, catalog } = await lakeWithFile();
  await sql(`CREATE VIEW own AS SELECT c FROM '${file}'; CREATE VIEW around AS FROM own`);
  expect(await sql("FROM around")).toEqual(["private"]);
  await store("own", `SELECT content FROM read_text('${file}')`);
  expect(await refusal("FROM around")).toMatch(/^refused: The view public.own .* may not use read_text\(\)/);
  await sql("DROP VIEW around; DROP VIEW own");
  expect(await catalog.listState("view-files/")).toEqual([]);
});

test("a limited session cannot write to a table whose manifests name a hidden table's file", async () => {
  const { sql, open, io, stored, change } = await lakeWithFile();
  await sql("CREATE TABLE crm.people AS SELECT 'private' AS c");
  const hidden = await sql("SELECT file_path FROM people.files");
  const { metadata } = await stored("t");
  const edit = await TableEdit.open(io, { location: metadata.location, metadata });
  edit.addFiles([{ ...edit.files()[0]!.file, path: hidden[0]! }]);
  await change("client", "t", await edit.finish({ schema: currentSchema(metadata) }));
  const isPublic = ([schema]: readonly string[]) => schema === "public";
  const { refusal } = open({ io, access: { mayRead: isPublic, mayWrite: isPublic, localFiles: false } });
  for (const statement of ["FROM t", "INSERT INTO t VALUES ('x')", "ALTER TABLE t ADD n INT DEFAULT 1"])
    expect(await refusal(statement)).toMatch(/^refused: .*folder of public.t/);
});
