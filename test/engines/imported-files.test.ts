import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { silentLog } from "../../src/base/index.js";
import { type Lake, loadConfig, openLake, openSql } from "../../src/lake/index.js";
import { maintainTable } from "../../src/maintenance/index.js";
import type { Session } from "../../src/planner/index.js";
import { TableIO } from "../../src/writer/index.js";
import { ALONE, EAGER } from "../maintenance/tended.js";
import { refusal } from "../planner/sql-lake.js";
import { named } from "../support/catalog.js";
import { type PyIcebergEngine, startPyIceberg } from "../support/engines/index.js";
import { TestLake } from "../support/lake.js";

const server = new TestLake();
let lake: Lake;
let io: TableIO;
let session: Session;
let py: PyIcebergEngine;

beforeAll(async () => {
  [py] = await Promise.all([startPyIceberg(), server.start("serve")]);
  await py.connect({ uri: server.uri });
  lake = await openLake(await loadConfig(server.configFile), silentLog);
  io = new TableIO({ storage: lake.storage, cacheDir: join(server.folder, "cache") });
  session = await openSql(lake);
  // A zone with daylight saving shows any cast that goes by the session's.
  await session.query("CREATE SCHEMA public; SET TIME ZONE 'America/New_York'");
  await py.python(
    `
    import datetime, os, uuid
    import pyarrow.parquet as pq
    from pyiceberg.manifest import DataFile
    from pyiceberg.typedef import Record

    def parquet(columns, **options):
        os.makedirs(folder, exist_ok=True)
        path = f"{folder}/{uuid.uuid4()}.parquet"
        pq.write_table(pa.table(columns), path, **options)
        return path

    def add_files(name, columns, **options):
        catalog.load_table(f"public.{name}").add_files([parquet(columns, **options)])

    def add_unchecked(name, columns, mapped=True, **options):
        """As Spark's add_files does, which takes any file and keeps no statistics for some."""
        table, path = catalog.load_table(f"public.{name}"), parquet(columns, **options)
        with table.transaction() as transaction:
            if mapped:
                transaction.set_properties({"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()})
            with transaction.update_snapshot().fast_append() as append:
                append.append_data_file(DataFile.from_args(
                    content=0, file_path=path, file_format="PARQUET", partition=Record(),
                    record_count=pq.read_metadata(path).num_rows, file_size_in_bytes=os.path.getsize(path)))`,
    { folder: join(server.folder, "warehouse", "imports") },
  );
});

afterAll(async () => {
  await Promise.all([py.stop(), lake.close()]);
  await server.dispose();
});

const ours = async (text: string) =>
  (await session.query(text)).rows.map((row) => row.map((value) => value ?? "NULL").join("|")).sort();
const theirs = async (name: string) => (await py.scan(`public.${name}`)).sort((a, b) => Number(a.id) - Number(b.id));

async function maintain(name: string) {
  const context = { catalog: lake.catalog, io, policy: EAGER, neighbours: ALONE, signal: AbortSignal.any([]) };
  return maintainTable(context, (await lake.catalog.findTable(named(name)))!);
}

const INSTANT = "datetime.datetime(2021, 3, 14, 2, 30, 0, 123456)";

test.each([
  {
    kind: "a list whose element is named item",
    type: "STRUCT(a INT, b VARCHAR)[]",
    value: `pa.array([[{"b": "x", "a": 1}]], pa.list_(pa.struct([("b", pa.string()), ("a", pa.int32())])))`,
    options: "use_compliant_nested_type=False",
    wanted: [{ a: 1, b: "x" }],
  },
  { kind: "a string with no annotation", type: "VARCHAR", value: `["é\\\\x41'".encode()]`, wanted: "é\\x41'" },
  { kind: "such strings in a list", type: "VARCHAR[]", value: `[["é".encode(), None]]`, wanted: ["é", null] },
  { kind: "bytes annotated as text", type: "BLOB", value: `["\\\\x41é"]`, wanted: "\\x5c783431c3a9" },
  {
    kind: "an INT96 instant",
    type: "TIMESTAMPTZ",
    value: `[${INSTANT}]`,
    options: "use_deprecated_int96_timestamps=True",
    wanted: "2021-03-14T02:30:00.123456",
  },
  {
    kind: "an instant in a column without a zone",
    type: "STRUCT(t TIMESTAMP)",
    value: `pa.array([{"t": ${INSTANT}}], pa.struct([("t", pa.timestamp("us", "UTC"))]))`,
    wanted: { t: "2021-03-14T02:30:00.123456" },
  },
  {
    kind: "nanoseconds before the epoch",
    type: "TIMESTAMPTZ",
    value: `pa.array([-1500], pa.timestamp("ns"))`,
    wanted: "1969-12-31T23:59:59.999999",
  },
  { kind: "a column of Arrow's null type", type: "VARCHAR", value: "pa.nulls(1)", wanted: null },
])("$kind keeps its value through an UPDATE and a compaction", async ({ type, value, options = "", wanted }) => {
  await session.query(`DROP TABLE IF EXISTS kinds; CREATE TABLE kinds (id BIGINT, v ${type})`);
  for (const id of [1, 2]) await py.python(`add_unchecked("kinds", {"id": [${id}], "v": ${value}}, ${options})`);
  await session.query("UPDATE kinds SET id = 3 WHERE id = 1");
  expect((await maintain("kinds")).filesRead).toBe(2);
  expect(await theirs("kinds")).toEqual([2, 3].map((id) => ({ id, v: wanted })));
});

test("NaN is above every number, also where a file's bounds leave it out", async () => {
  await session.query("CREATE TABLE floats (id BIGINT, x DOUBLE)");
  await py.python(`add_files("floats", {"id": [1, 2, 3], "x": [1.0, float("nan"), 2.0]})`);
  expect(await ours("SELECT id FROM floats WHERE x > 5")).toEqual(["2"]);
  await session.query("DELETE FROM floats WHERE x <= 5");
  expect(await theirs("floats")).toEqual([{ id: 2, x: "NaN" }]);
});

test("files that are imported after ALTER TABLE have its columns, and earlier ones keep theirs", async () => {
  await session.query("CREATE TABLE grown (id BIGINT, a VARCHAR, s STRUCT(x BIGINT))");
  await py.python(`for id in (1, 2): add_files("grown", {"id": [id], "a": ["old"], "s": [{"x": 1}]})`);
  await maintain("grown");
  await py.python(`add_files("grown", {"id": [3], "a": ["old"], "s": [{"x": 1}]})`);
  const renaming = await session.alter("ALTER TABLE grown RENAME a TO b, ADD c BIGINT, ADD s.y BIGINT");
  expect(renaming.rewrittenFiles).toBe(0);
  await py.python(`add_files("grown", {"id": [4], "b": ["new"], "c": [7], "s": [{"x": 1, "y": 2}]})`);
  expect(await ours("SELECT id, b, c, s.y FROM grown WHERE id > 2")).toEqual(["3|old|NULL|NULL", "4|new|7|2"]);

  await session.alter("CALL system.create_branch('grown', 'side'); CALL system.create_tag('grown', 'then')");
  expect(await refusal(session.alter("ALTER TABLE grown ADD a VARCHAR"))).toMatch(/^refused: The branch side/);
  await session.alter("CALL system.drop_branch('grown', 'side')");
  expect((await session.alter("ALTER TABLE grown ADD a VARCHAR")).rewrittenFiles).toBe(2);
  expect(await ours(`SELECT b FROM "grown@then" WHERE id > 2`)).toEqual(["new", "old"]);
  await session.alter("CALL system.rollback_to_snapshot('grown', 'then')");
  await py.python(`add_files("grown", {"id": [5], "a": ["another"]})`);
  const wanted = ["1|old|NULL", "2|old|NULL", "3|old|NULL", "4|new|NULL", "5|NULL|another"];
  expect(await ours("SELECT id, b, a FROM grown")).toEqual(wanted);
  await maintain("grown");
  expect((await theirs("grown")).map(({ id, b, a }) => `${id}|${b ?? "NULL"}|${a ?? "NULL"}`)).toEqual(wanted);
});

test.each([
  { kind: "no field IDs and no name mapping", value: "[1.5]", options: "mapped=False", why: /no field IDs/ },
  { kind: "wider numbers than the table's", value: "[0.1]", options: "", why: /double.*float|FLOAT|DOUBLE/ },
])("files with $kind are refused and left alone", async ({ value, options, why }) => {
  await session.query("DROP TABLE IF EXISTS odd; CREATE TABLE odd (id BIGINT, v FLOAT)");
  for (const id of [1, 2]) await py.python(`add_unchecked("odd", {"id": [${id}], "v": ${value}}, ${options})`);
  const files = await ours("SELECT file_path FROM odd.files");
  expect(await refusal(session.query("UPDATE odd SET id = 3"))).toMatch(why);
  expect((await maintain("odd")).notes).toEqual([expect.stringMatching(why)]);
  expect(await ours("SELECT file_path FROM odd.files")).toEqual(files);
});

test("a table of LZ4 files is compacted", async () => {
  await session.query("CREATE TABLE packed (id BIGINT)");
  await py.python(`for id in (1, 2): add_files("packed", {"id": [id]}, compression="lz4")`);
  await maintain("packed");
  expect(await ours("SELECT count(*) FROM packed.files")).toEqual(["1"]);
  expect(await ours("FROM packed")).toEqual(["1", "2"]);
});

test.each(["gzip", "snappy", "brotli", "uncompressed"])(
  "SQL and compaction write %s to write.data.path, with no more metrics than the table allows",
  async (codec) => {
    const [name, path] = [`with_${codec}`, `${lake.catalog.warehouse}/elsewhere`];
    await session.query(`CREATE TABLE ${name} (id BIGINT, hidden VARCHAR, short VARCHAR) TBLPROPERTIES (
      'write.data.path' = '${path}', 'write.parquet.compression-codec' = '${codec}',
      'write.metadata.metrics.default' = 'counts', 'write.metadata.metrics.column.hidden' = 'none',
      'write.metadata.metrics.column.short' = 'truncate(2)');
      ALTER TABLE ${name} RENAME hidden TO secret;
      INSERT INTO ${name} VALUES (1, 'mine', 'abcdef'); INSERT INTO ${name} VALUES (2, 'yours', 'abcdef')`);
    const described = () =>
      py.python<unknown[]>(
        `[[file.file_path.startswith(path), pq.read_metadata(file.file_path[7:]).row_group(0).column(0).compression,
           sorted(file.value_counts), dict(file.lower_bounds), dict(file.upper_bounds)]
          for file in (task.file for task in catalog.load_table(name).scan().plan_files())]`,
        { name: `public.${name}`, path },
      );
    const wanted = [true, codec.toUpperCase(), [1, 3], { 3: "\\x6162" }, { 3: "\\x6163" }];
    expect(await described()).toEqual([wanted, wanted]);
    const old = await ours(`SELECT file_path FROM ${name}.files`);
    await maintain(name);
    expect(await described()).toEqual([wanted]);
    expect((await theirs(name)).map(({ secret }) => secret)).toEqual(["mine", "yours"]);
    for (const url of old) await expect(lake.storage.size(url)).rejects.toMatchObject({ kind: "not-found" });
  },
);
