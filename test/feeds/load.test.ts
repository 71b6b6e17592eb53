import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { parquetMetadata, type SchemaElement } from "hyparquet";
import { ByteWriter, parquetWriteBuffer } from "hyparquet-writer";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { expect, onTestFinished, test, vi } from "vitest";
import { explain } from "../../src/base/index.js";
import type { LoadOptions } from "../../src/feeds/index.js";
import { loadFiles } from "../../src/lake/index.js";
import { startMinio } from "../support/minio.js";
import { FeedLake } from "./feed-lake.js";

async function parquet(feed: FeedLake, query: string): Promise<Buffer> {
  const path = feed.file("scratch/out.parquet", "");
  const instance = await DuckDBInstance.create(":memory:");
  await (await instance.connect()).run(`COPY (${query}) TO '${path}'`);
  instance.closeSync();
  return readFileSync(path);
}

/** About 9 MB, which is several blocks for worker threads. Each row takes two lines. */
const LARGE_ROWS = 60_000;
const large = (last: string) =>
  `id,amount,note\n${Array.from({ length: LARGE_ROWS }, (_, id) => `${id},${id % 7},"${"x".repeat(130)}\n""${id}"""\n`).join("")}${last}`;

test("columns match by name in any order, case or spelling, and each new layout is a version", async () => {
  const feed = await FeedLake.open();
  await feed.load("1.csv", "id,full_name\n1,Ann\n");
  await feed.load("2.csv", "Full Name,age,ID\nBo,41,2\n");
  await feed.load("3.csv", "age,id\n7,3\n");
  expect(await feed.columns()).toBe("id long, full_name string, age long");
  expect(await feed.rows("t", ["id", "full_name", "age", "_source_file", "_schema_version"])).toEqual([
    "1|Ann|NULL|1.csv|1",
    "2|Bo|41|2.csv|2",
    "3|NULL|7|3.csv|2",
  ]);
  expect(await feed.columns("t_v1")).toBe("id long, full_name string");
  const names = (await feed.table())!.stored.model.versions.at(-1)!.columns.map(({ name }) => name);
  expect(names.slice(-3)).toEqual(["_source_file", "_loaded_at", "_schema_version"]);
});

test.each([
  ["1", "2.5", "double", ["1", "2.5"]],
  ["2.5", "1", "double", ["1", "2.5"]],
  ["1", "2.0", "long", ["1", "2"]],
  ["9007199254740993", "2.50", "string", ["2.50", "9007199254740993"]],
  ["2.5", "9007199254740993", "string", ["2.5", "9007199254740993"]],
  ["1", "007", "string", ["007", "1"]],
  ["true", "1.50", "string", ["1.50", "true"]],
  ["2024-01-02", "2024-01-02 03:04:05", "timestamp", ["2024-01-02 00:00:00", "2024-01-02 03:04:05"]],
  ["", "5", "long", ["5", "NULL"]],
  ["5", "", "long", ["5", "NULL"]],
])("%j and then %j meet in the type %s", async (first, second, type, rows) => {
  const feed = await FeedLake.open();
  await feed.load("1.csv", `k,v\na,${first}\n`);
  await feed.load("2.csv", `k,v\nb,${second}\n`);
  expect([await feed.columns(), await feed.rows("t", ["v"])]).toEqual([`k string, v ${type}`, rows]);
});

test("a change of type keeps what old versions read, and deleted rows stay deleted", async () => {
  const feed = await FeedLake.open();
  await feed.load("1.csv", "id,old\n1,kept\n2,gone\n");
  await feed.alter("DELETE FROM t WHERE id = 2; ALTER TABLE t DROP COLUMN old");
  const { warnings } = await feed.load("2.csv", "id\nC-3\n");
  expect(await feed.rows("t_v1")).toEqual(["1|kept", "C-3|NULL"]);
  expect(warnings.join()).toMatch(/Changing id from long to string breaks/);
});

test("a table that was made by SQL keeps its types, partitions and required columns", async () => {
  const feed = await FeedLake.open();
  await feed.alter(
    "CREATE TABLE t (id INTEGER NOT NULL, price DECIMAL(6, 2), ref UUID, day DATE) PARTITIONED BY (month(day))",
  );
  const ref = "123e4567-e89b-12d3-a456-426614174000";
  await feed.load("1.csv", `id,price,ref,day\n1,9.9,${ref},2024-01-31\n2,0,,2024-02-01\n`);
  expect(await feed.columns()).toBe("id int, price decimal(6, 2), ref uuid, day date");
  expect([await feed.rows(), feed.parquetFiles().length]).toEqual([
    [`1|9.90|${ref}|2024-01-31`, "2|0.00|NULL|2024-02-01"],
    2,
  ]);
  await expect(feed.load("2.csv", "id,price\n3,1\n,2\n")).rejects.toThrow(/2\.csv: line 3 has no value for id/);
  await expect(feed.load("3.csv", "price\n1\n")).rejects.toThrow(/3\.csv has no column id/);
  await feed.load("4.csv", "id\n5000000000\n");
  expect(await feed.rows("t", ["id"])).toEqual(["1", "2", "5000000000"]);
});

test("a renamed column takes files with either name, and a rename of nothing is refused", async () => {
  const feed = await FeedLake.open();
  const renames = new Map([["zip", "code"]]);
  await feed.load("1.csv", "zip\n01\n");
  await feed.load("2.csv", "code\n02\n", { renames });
  await feed.load("3.csv", "code\n03\n", { renames });
  await feed.load("4.csv", "zip\n04\n");
  expect([await feed.columns(), await feed.rows()]).toEqual(["code string", ["01", "02", "03", "04"]]);
  expect(await feed.load("5.csv", "code\n05\n", { renames: new Map([["cdoe", "x"]]) }).catch(explain)).toMatch(
    /Did you mean code/,
  );
});

test("a breaking change is refused under block, before any row is written", async () => {
  const feed = await FeedLake.open({ config: { on_breaking: "block" } });
  await feed.load("1.csv", "id\n1\n");
  await expect(feed.load("2.csv", "id\nx\n")).rejects.toThrow(/must stay backward compatible/);
  expect([await feed.rows(), feed.parquetFiles().length]).toEqual([["1"], 1]);
});

test("a file loads once, also when it is packed later or loads race", async () => {
  const feed = await FeedLake.open();
  const paths = [0, 1, 2].map((id) => feed.file(`${id}.csv`, `id,c${id}\n${id},x\n`));
  const racing = await Promise.all([...paths, ...paths].map((path) => loadFiles(feed.lake, [path], "t").next()));
  expect(racing.filter(({ value }) => value.kind === "loaded")).toHaveLength(3);
  expect(await feed.load("0.csv.gz", gzipSync("id,c0\n0,x\n"))).toMatchObject({ kind: "skipped" });
  expect([await feed.rows("t", ["id"]), feed.parquetFiles().length]).toEqual([["0", "1", "2"], 3]);
  await feed.load("0.csv", "id,c0\n9,x\n");
  await feed.load("0.csv", "id,c0\n9,x\n", { force: true });
  expect(await feed.rows("t", ["id"])).toEqual(["0", "1", "2", "9", "9"]);
});

test.each([
  ["the same content", "1/b.csv", "id\n1\n", ["1"]],
  ["the same content and name, in another folder", "2/a.csv", "id\n1\n", ["1"]],
  ["the same rows and more", "1/b.csv", "id\n1\n2\n", ["1", "2"]],
])("another file with %s is refused until --repeats says what it is", async (_, name, content, rows) => {
  const feed = await FeedLake.open();
  await feed.load("1/a.csv", "id\n1\n");
  expect(await feed.load(name, content).catch(explain)).toMatch(/1\/a\.csv.*--repeats load.*--repeats skip/s);
  await feed.load(name, content, { repeats: "skip" });
  expect(await feed.rows()).toEqual(rows);
  await feed.load("3.csv", content, { repeats: "load" });
  expect(await feed.load("3.csv", content)).toMatchObject({ kind: "skipped" });
  expect(await feed.rows()).toEqual([...rows, ...rows].sort());
});

test.each<[string, string, (text: string) => string | Uint8Array]>([
  ["a.csv", "Title\n\nid,day\n", (text) => text],
  ["a.csv.gz", "id,day\r\n", (text) => gzipSync(Buffer.from(`\ufeff${text}`, "utf16le"))],
  ["a.jsonl", "", (text) => text.replace(/(\d),(.*)/g, '{"id":$1,"day":"$2"}')],
])("%s gives only its new rows each time that it has grown", async (name, header, pack) => {
  const feed = await FeedLake.open();
  let text = header;
  // The last row's date is clear only from the first's.
  for (const more of ["1,31/01/2024", "\n2,31/01/2024\n2,31/01/2024\n", "", "3,01/02/2024\n"]) {
    text += more;
    await feed.load(name, pack(text));
  }
  expect(await feed.rows()).toEqual(["1|2024-01-31", "2|2024-01-31", "2|2024-01-31", "3|2024-02-01"]);
});

test.each<[string, string[], LoadOptions?]>([
  ["a last row that was not whole", ["id\n1\n2", "id\n1\n23\n"]],
  ["a corrected row", ["id\n1\n2\n", "id\n1\n3\n"]],
  ["other line breaks", ["id\n1\n", "id\r\n1\r\n2\r\n"]],
  ["a last line that was left out", ["id\n1\n2\n", "id\n1\n2\n3\n"], { skipLast: 1 }],
  ["the content of two days ago", ["id\n1\n", "id\n2\n", "id\n1\n"]],
])("a file that comes again with %s is refused", async (_, versions, options) => {
  const feed = await FeedLake.open();
  for (const content of versions.slice(0, -1)) await feed.load("a.csv", content, options);
  const before = await feed.rows();
  await expect(feed.load("a.csv", versions.at(-1)!, options)).rejects.toThrow(/an earlier version of itself/);
  expect(await feed.rows()).toEqual(before);
});

test("a Parquet file that has grown is refused, and days without a row are not", async () => {
  const feed = await FeedLake.open();
  for (const name of ["1.csv", "2.csv"]) await feed.load(name, "range\n");
  await feed.load("a.parquet", await parquet(feed, "FROM range(200)"));
  for (const name of ["a.parquet", "b.parquet"])
    await expect(feed.load(name, await parquet(feed, "FROM range(300)"))).rejects.toThrow(/starts with the same rows/);
  expect(await feed.rows()).toHaveLength(200);
});

test.each([1, 50_000])(
  "a receipt of version 1 for %d rows still tells a copy, and a file that has grown",
  async (rowCount) => {
    const feed = await FeedLake.open();
    await feed.alter("CREATE TABLE t (id BIGINT)");
    const content = `id\n${"100000\n".repeat(rowCount)}`;
    const [head, whole] = [content.slice(0, 256 * 1024), content].map((text) => hash("sha256", text));
    const key = `load/${(await feed.table())!.stored.uuid}/${head!.slice(0, 16)}/${whole}`;
    const value = JSON.stringify({ version: 1, file: "a.csv", atMs: 0 });
    await feed.lake.catalog.commit({ author: "sql", state: [{ key, value }] });
    expect(await feed.load("a.csv", content)).toMatchObject({ kind: "skipped" });
    await expect(feed.load("b.csv", content)).rejects.toThrow(/same content as a\.csv/);
    await feed.load("a.csv", `${content}2\n`);
    expect(await feed.rows()).toEqual(["2"]);
  },
);

test("a large file's last row still decides its column's type", async () => {
  const feed = await FeedLake.open();
  await feed.load("large.csv.gz", gzipSync(large("60000,0.5,end\n"), { level: 0 }));
  expect(await feed.columns()).toBe("id long, amount double, note string");
  const expected = Array.from({ length: LARGE_ROWS }, (_, id) => `${id}|${id % 7}|${"x".repeat(130)}\n"${id}"`);
  expect((await feed.rows()).join() === [...expected, "60000|0.5|end"].sort().join()).toBe(true);
});

test("a flaw at the end of a large file is named by its line, and nothing of the file stays", async () => {
  const feed = await FeedLake.open();
  await expect(feed.load("large.csv", large("1,2\n"))).rejects.toThrow(`line ${2 * LARGE_ROWS + 2} has 2 fields`);
  await expect(feed.load("open.csv", `a,b\n1,2\n3,"${"x\n".repeat(35_000_000)}`)).rejects.toThrow(
    /line 3 starts a row of more than 64 MB/,
  );
  expect([await feed.table(), feed.parquetFiles()]).toEqual([undefined, []]);
});

test("a key that JSON first has far into a file becomes a column", async () => {
  const feed = await FeedLake.open();
  await feed.load("a.jsonl", `${'{"a":1,"b":null}\n'.repeat(100_000)}{"b":true,"c":"late"}\n`);
  expect(await feed.columns()).toBe("a long, b boolean, c string");
  expect((await feed.rows()).slice(-2)).toEqual(["1|NULL|NULL", "NULL|true|late"]);
});

test("Parquet keeps its types, and its nested columns evolve by name", async () => {
  const feed = await FeedLake.open();
  const first =
    "SELECT 1::SMALLINT id, 1.5::DECIMAL(4,1) price, TIMESTAMP_MS '2024-01-02 03:04:05' seen, TIME '10:00' t, [1] tags, {a: 1} s, MAP {'k': 1} m";
  await feed.load("1.parquet", await parquet(feed, first));
  await feed.load(
    "2.gz",
    gzipSync(
      await parquet(feed, "SELECT {b: 'x', a: 2::BIGINT} s, ['y'] tags, 0.25::DECIMAL(3,2) price, 2::BIGINT ID"),
    ),
  );
  expect(await feed.columns()).toBe(
    "id long, price decimal(5, 2), seen timestamp, t string, tags list<string>, s struct<a: long, b: string>, m map<string, int>",
  );
  expect(await feed.rows()).toEqual([
    '1|1.50|2024-01-02 03:04:05|10:00:00|["1"]|{a: 1, b: NULL}|{"k": 1}',
    '2|0.25|NULL|NULL|["y"]|{a: 2, b: "x"}|NULL',
  ]);
});

test("a Parquet column is text if it has nanoseconds, and wider if it has an unsigned value beyond a long", async () => {
  const feed = await FeedLake.open();
  const [fine, coarse] = ["01.000000001", "01.000001"].map((end) => `TIMESTAMP_NS '1960-01-01 00:00:${end}'`);
  const query = `SELECT ${fine} a, ${coarse} b, [${fine}, NULL] c, TIME_NS '10:00:00.000000001' d,
    18446744073709551615::UBIGINT e, 1::UBIGINT f, INTERVAL '14 months 2 days 3.5 seconds' g`;
  const { warnings } = await feed.load("1.parquet", await parquet(feed, query));
  expect(await feed.columns()).toBe(
    "a string, b timestamp, c list<string>, d string, e decimal(20, 0), f long, g string",
  );
  const text = "1960-01-01 00:00:01.000000001";
  expect(await feed.rows()).toEqual([
    `${text}|1960-01-01 00:00:01.000001|["${text}", NULL]|10:00:00.000000001|18446744073709551615|1|P14M2DT3.5S`,
  ]);
  expect(warnings.map((warning) => /column (\w) is read as/.exec(warning)?.[1])).toEqual(["a", "c", "e"]);
});

test.each<[Partial<SchemaElement>, string[], string, string[]]>([
  [{}, ["00ff10"], "binary", ["\\x00ff10"]],
  [
    { logical_type: { type: "FLOAT16" } },
    ["00c1", "0100", "007c", "007e"],
    "float",
    ["-2.5", "5.9604645e-8", "Infinity", "NaN"],
  ],
  [{ converted_type: "DECIMAL", precision: 50, scale: 2 }, [`${"ff".repeat(20)}85`], "string", ["-1.23"]],
  [{ converted_type: "DECIMAL", precision: 9, scale: 2 }, [`${"00".repeat(20)}7b`], "decimal(9, 2)", ["1.23"]],
])("Parquet's bytes of a fixed length load as what %j says", async (annotation, values, type, rows) => {
  const feed = await FeedLake.open();
  const data = values.map((hex) => new Uint8Array(Buffer.from(hex, "hex")));
  const leaf: SchemaElement = {
    name: "v",
    type: "FIXED_LEN_BYTE_ARRAY",
    type_length: data[0]!.length,
    repetition_type: "REQUIRED",
  };
  const schema = [{ name: "root", num_children: 1 }, leaf];
  const bytes = Buffer.from(parquetWriteBuffer({ columnData: [{ name: "v", data }], schema, statistics: false }));
  const metadata = parquetMetadata(bytes.buffer as ArrayBuffer);
  const writer = new ByteWriter();
  writer.appendBytes(bytes.subarray(0, -8 - metadata.metadata_length));
  writeMetadata(writer, { ...metadata, schema: [schema[0]!, { ...leaf, ...annotation }] });
  writer.appendBytes(Buffer.from("PAR1"));
  await feed.load("a.parquet", new Uint8Array(writer.getBuffer()));
  expect([await feed.columns(), await feed.rows()]).toEqual([`v ${type}`, rows]);
});

test("the command loads a folder from S3 in order, and stops at a broken file", async () => {
  const minio = await startMinio();
  onTestFinished(() => minio.stop());
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const feed = await FeedLake.open({ s3: minio });
  const files = {
    "2.csv": "id\n2\n",
    "10.csv.gz": gzipSync("id\n10\n"),
    "11.csv": 'id\n"',
    "12.csv": "id\n12\n",
    _SUCCESS: "",
  };
  for (const [name, content] of Object.entries(files))
    await feed.lake.unconfinedStorage.write(`s3://lake/in/${name}`, Buffer.from(content));
  const { code, stdout, stderr } = await feed.cli.attempt("load", "s3://lake/in/", "--into", "feeds.ids");
  expect([code, await feed.rows("feeds.ids")]).toEqual([1, ["10", "2"]]);
  expect(stdout).toMatch(/2\.csv: 1 row into the new table feeds\.ids\.\n.*10\.csv\.gz: 1 row/);
  expect(stderr).toMatch(/11\.csv: line 2 opens a quote/);
});

test("the command names what is wrong with its arguments", async () => {
  const feed = await FeedLake.open();
  await feed.load("a.csv", "id\n1\n");
  const attempt = async (...args: string[]) => {
    const { code, stderr } = await feed.cli.attempt("load", ...args);
    return `${code} ${stderr}`;
  };
  expect(await attempt("b.csv", "--into", "t")).toMatch(/^1 .*There is no file b\.csv/);
  expect(await attempt("a.csv", "--into", "t_v1")).toMatch(/^1 .*a version or a branch of public\.t/);
  expect(await attempt("a.csv", "--into", "_lake.rejects")).toMatch(/^1 .*Lake's own tables/);
  expect(await attempt("a.csv", "--into", "u", "--rename", "id")).toMatch(/^2 .*--rename id/);
  expect(await attempt("a.csv", "--into", "u", "--encoding", "klingon")).toMatch(/^2 .*no encoding klingon/);
});
