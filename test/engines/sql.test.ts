import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { silentLog } from "../../src/base/index.js";
import { type Lake, loadConfig, openLake, openSql } from "../../src/lake/index.js";
import { maintainTable } from "../../src/maintenance/index.js";
import type { Session } from "../../src/planner/index.js";
import { TableIO } from "../../src/writer/index.js";
import { ALONE, EAGER } from "../maintenance/tended.js";
import { named } from "../support/catalog.js";
import {
  type PyIcebergEngine,
  type Row,
  type SqlEngine,
  startDuckDb,
  startPyIceberg,
  startSpark,
} from "../support/engines/index.js";
import { TestLake } from "../support/lake.js";

const server = new TestLake();
let lake: Lake;
let session: Session;
let spark: SqlEngine;
let duckdb: SqlEngine;
let pyiceberg: PyIcebergEngine;

beforeAll(async () => {
  [spark, duckdb, pyiceberg] = await Promise.all([
    startSpark(),
    startDuckDb(),
    startPyIceberg(),
    server.start("serve"),
  ]);
  for (const engine of [spark, duckdb, pyiceberg]) await engine.connect({ uri: server.uri });
  lake = await openLake(await loadConfig(server.configFile), silentLog);
  session = await openSql(lake);
  await session.query("CREATE SCHEMA public");
});

afterAll(async () => {
  await Promise.all([spark.stop(), duckdb.stop(), pyiceberg.stop(), lake.close()]);
  await server.dispose();
});

const lines = (rows: readonly unknown[][]) =>
  rows.map((row) => row.map((value) => String(value ?? "NULL")).join("|")).sort();
const theirs = (rows: readonly Row[]) => lines(rows.map(Object.values));
const ours = async (text: string) => lines((await session.query(text)).rows);

test.each([2, 3])(
  "lake sql reads and changes Spark's partitioned table of format %i, with deletes and renamed fields",
  async (version) => {
    const table = `lake.public.spark${version}`;
    await spark.sql(`CREATE TABLE ${table} (id int, kind string, seen timestamp, s struct<a: int, b: string>, l array<struct<x: int>>) USING iceberg
    PARTITIONED BY (kind, months(seen)) TBLPROPERTIES ('format-version' = '${version}', 'write.delete.mode' = 'merge-on-read')`);
    await spark.sql(
      `INSERT INTO ${table} SELECT id, if(id % 2 = 0, 'a=[b]', NULL), timestamp_seconds(id * 100000), named_struct('a', id, 'b', 'x'), array(named_struct('x', id)) FROM range(60)`,
    );
    await spark.sql(`DELETE FROM ${table} WHERE id % 7 = 0`);
    for (const change of [
      "RENAME COLUMN s.a TO c",
      "ADD COLUMN s.a int",
      "RENAME COLUMN l.element.x TO y",
      "ALTER COLUMN id TYPE bigint",
    ])
      await spark.sql(`ALTER TABLE ${table} ${change}`);
    const query = (first: number) =>
      `SELECT id, kind, s.a, s.c, l[${first}].y FROM ${table} WHERE seen > '1970-01-20' OR id = 1`;
    expect(await ours(query(1))).toEqual(theirs(await spark.sql(query(0))));
    expect(await ours(query(1))).toHaveLength(38);

    await session.query(
      `UPDATE ${table} SET s.a = -id, kind = 'new' WHERE id % 5 = 0; DELETE FROM ${table} WHERE id = 1`,
    );
    expect(theirs(await spark.sql(query(0)))).toEqual(await ours(query(1)));
    expect(await ours(`SELECT count(*), count(s.a) FROM ${table}`)).toEqual(["50|10"]);
  },
);

test("equality deletes take out older rows only", async () => {
  await spark.sql("CREATE TABLE lake.public.upserts (id int, v string) USING iceberg");
  await spark.sql("INSERT INTO lake.public.upserts VALUES (1, 'old'), (2, 'old'), (NULL, 'old')");
  await spark.python(`
    import os, pyarrow as pa, pyarrow.parquet as pq
    iceberg, gateway = spark._jvm.org.apache.iceberg, spark.sparkContext._gateway
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "lake.public.upserts")
    ids = gateway.new_array(gateway.jvm.int, 1)
    ids[0] = 1
    path = table.location().removeprefix("file://") + "/data/keys.parquet"
    pq.write_table(pa.table([[1, None]], pa.schema([pa.field("id", pa.int32(), metadata={"PARQUET:field_id": "1"})])), path)
    deletes = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(ids).withPath(path)
    table.newRowDelta().addDeletes(deletes.withRecordCount(2).withFileSizeInBytes(os.path.getsize(path)).build()).commit()`);
  await session.query("INSERT INTO upserts VALUES (1, 'new'); ALTER TABLE upserts ALTER id TYPE BIGINT");
  expect(await ours("FROM upserts")).toEqual(["1|new", "2|old"]);
  expect(theirs(await spark.sql("SELECT * FROM lake.public.upserts"))).toEqual(["1|new", "2|old"]);
});

test("lake sql reads what DuckDB and PyIceberg wrote, imported files too", async () => {
  await duckdb.sql("CREATE TABLE lake.public.duck (id BIGINT, d DECIMAL(21, 1), u UUID)");
  await duckdb.sql(
    "INSERT INTO lake.public.duck SELECT range AS id, range * 1.5 AS d, 'f0000000-0000-0000-0000-000000000001'::UUID AS u FROM range(4)",
  );
  await duckdb.sql("UPDATE lake.public.duck SET d = -1 WHERE id = 1");
  await duckdb.sql("DELETE FROM lake.public.duck WHERE id > 1");
  expect(await ours("SELECT id, d FROM duck WHERE u = 'f0000000-0000-0000-0000-000000000001'")).toEqual([
    "0|0.0",
    "1|-1.0",
  ]);

  await pyiceberg.python(`
    import pyarrow.parquet as pq
    rows = pa.Table.from_pylist([{"id": 1, "s": {"a": [1, 2]}}, {"id": 2, "s": None}])
    table = catalog.create_table("public.py", rows.schema)
    table.append(rows)
    path = table.location().removeprefix("file://") + "/data/imported.parquet"
    pq.write_table(pa.Table.from_pylist([{"s": {"a": [3]}, "id": 3}]), path)
    table.add_files([path])
    table.update_schema().rename_column("id", "n").rename_column("s.a", "b").commit()`);
  expect(await ours("SELECT n, s.b FROM py")).toEqual(["1|[1, 2]", "2|NULL", "3|[3]"]);
});

test.each([2, 3])(
  "every engine reads a table of format %i, its versions and its branch, as SQL left them",
  async (version) => {
    const table = `orders${version}`;
    await session.query(`CREATE TABLE ${table} (id INT NOT NULL, amt INT, legacy VARCHAR) PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ('format-version' = '${version}');
    INSERT INTO ${table} VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c'), (4, 40, 'd'); DELETE FROM ${table} WHERE id = 4;
    ALTER TABLE ${table} RENAME amt TO amount, DROP legacy, ALTER amount TYPE BIGINT, ADD region VARCHAR NOT NULL DEFAULT 'us';
    MERGE INTO ${table} USING (VALUES (2, 5000000000), (5, 50)) s(id, amount) USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT;
    CALL system.create_branch('${table}', 'experiment'); ALTER TABLE ${table}_branch DROP region; DELETE FROM ${table}_branch WHERE id > 1`);
    const expected = {
      "": ["1|10|us", "2|5000000000|us", "3|30|us", "5|50|us"],
      _v1: ["1|10|a", "2|5000000000|NULL", "3|30|c", "5|50|NULL"],
      _master: ["1|10|a|us", "2|5000000000|NULL|us", "3|30|c|us", "5|50|NULL|us"],
      "@experiment": ["1|10"],
    };
    for (const [suffix, rows] of Object.entries(expected)) {
      const name = table + suffix;
      expect(await ours(`FROM "${name}"`), name).toEqual(rows);
      expect(theirs(await spark.sql(`SELECT * FROM lake.public.\`${name}\``)), name).toEqual(rows);
      expect(theirs(await duckdb.sql(`FROM lake.public."${name}"`)), name).toEqual(rows);
      expect(theirs(await pyiceberg.scan(["public", name])), name).toEqual(rows);
    }
    expect(theirs(await pyiceberg.scan(`public.${table}`, "amount = 30"))).toEqual(["3|30|us"]);
  },
);

test("Spark reads Lake's views, and Lake reads Spark's", async () => {
  await session.query(`CREATE TABLE crm."People" AS FROM (VALUES (1, 'it''s'), (2, 'a\\b')) t(id, "full name");
    CREATE VIEW everyone AS SELECT * FROM people; ALTER TABLE people ADD extra INT FIRST;
    CREATE OR REPLACE VIEW totals AS SELECT sum(id) AS total, CAST(count(*) AS VARCHAR) AS n FROM everyone WHERE "full name" IN ('it''s', 'a\\b')`);
  expect(theirs(await spark.sql("SELECT * FROM lake.public.everyone"))).toEqual(["1|it's", "2|a\\b"]);
  expect(theirs(await spark.sql("SELECT * FROM lake.public.totals"))).toEqual(["3|2"]);
  await spark.sql(
    `CREATE VIEW lake.public.quoted (n) AS SELECT id FROM lake.crm.People WHERE \`full name\` IN ("it's", 'a\\\\b')`,
  );
  expect(await ours("SELECT n FROM quoted")).toEqual(["1", "2"]);
});

test("what Spark imports, and a default that it adds, are the same to it after Lake's SQL and maintenance", async () => {
  const [table, source] = ["lake.public.taken_over", `${lake.catalog.warehouse}/hive`];
  await spark.sql(`CREATE TABLE ${table} (id int, seen timestamp, l array<string>, s struct<a: int>, part int)
    USING iceberg PARTITIONED BY (part) TBLPROPERTIES ('format-version' = '3')`);
  await spark.python(
    `
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    spark.sql("""SELECT int(id), timestamp'2021-03-14 02:30:00.123456' AS seen, array('é') AS l,
      named_struct('a', 1) AS s, int(id % 2) AS part FROM range(0, 8, 1, 2)""").write.partitionBy("part").parquet(source)
    spark.conf.unset("spark.sql.parquet.writeLegacyFormat")
    spark.sql(f"CALL lake.system.add_files('public.taken_over', '\`parquet\`.\`{source}\`')")
    iceberg = spark._jvm.org.apache.iceberg
    schema = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table).updateSchema()
    schema.addColumn("s", "b", iceberg.types.Types.StringType.get(), None, iceberg.expressions.Expressions.lit("x")).commit()`,
    { source, table },
  );
  const berlin = await openSql(lake);
  await berlin.query(`SET TIME ZONE 'Europe/Berlin'; ALTER TABLE taken_over ALTER part TYPE BIGINT;
    UPDATE taken_over SET id = 8 WHERE id = 0`);
  const io = new TableIO({ storage: lake.storage, cacheDir: lake.config.cache });
  const context = { catalog: lake.catalog, io, policy: EAGER, neighbours: ALONE, signal: AbortSignal.any([]) };
  const maintain = async (name: string) => maintainTable(context, (await lake.catalog.findTable(named(name)))!);
  expect((await maintain("taken_over")).filesRead).toBe(5);
  expect(await spark.sql(`SELECT * FROM ${table} ORDER BY id`)).toEqual(
    [1, 2, 3, 4, 5, 6, 7, 8].map((id) => {
      return { id, seen: "2021-03-14T02:30:00.123456", l: ["é"], s: { a: 1, b: "x" }, part: id % 2 };
    }),
  );
  const logged = await spark.sql(`SELECT file FROM ${table}.metadata_log_entries`);
  expect(logged.map(({ file }) => existsSync(new URL(String(file))))).toEqual([true, true, true, true]);

  await spark.sql("CREATE TABLE lake.public.loose (id int, v variant) TBLPROPERTIES ('format-version' = '3')");
  for (const id of [1, 2]) await spark.sql(`INSERT INTO lake.public.loose SELECT ${id}, parse_json('{"a": ${id}}')`);
  expect((await maintain("loose")).notes).toEqual([expect.stringMatching(/^not compacted.*variant/)]);
  expect(await ours("SELECT id, v.a FROM loose")).toEqual(["1|1", "2|2"]);
});
