import fc from "fast-check";
import { afterAll, expect, it } from "vitest";
import { slice } from "../../src/columns/index.js";
import { openParquet } from "../../src/parquet/index.js";
import { anyTable } from "../support/arbitrary-columns.js";
import { startDuckDb } from "../support/duckdb-parquet.js";
import { columnsOf, decodeFile, encodeFile, fieldOf, sourceOf } from "../support/parquet-files.js";

const duckdb = await startDuckDb();
afterAll(duckdb.stop);

const listOf = (id, element) => ({ type: "list", "element-id": id, element, "element-required": false }) as const;

/** The same fields under the IDs that DuckDB gives them, and of the types that it writes them back as. */
function asDuckDbWrites(fields) {
  let next = 0;
  return JSON.parse(JSON.stringify(fields), (key, value) => {
    if (/(^|-)id$/.test(key)) return next++;
    return typeof value === "string" && value.startsWith("fixed") ? "binary" : value;
  });
}

it.each([
  "COMPRESSION zstd",
  "COMPRESSION snappy, PARQUET_VERSION v2",
  "COMPRESSION gzip, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0",
  "COMPRESSION brotli",
  "COMPRESSION uncompressed",
])("gets any table back through DuckDB, which reads it and writes it with %s", async (options) => {
  // DuckDB holds zoned timestamps in microseconds.
  const tables = anyTable.filter(({ fields }) => !JSON.stringify(fields).includes("timestamptz_ns"));
  await fc.assert(
    fc.asyncProperty(tables, async ({ fields, values }) => {
      const path = duckdb.save((await encodeFile(fields, [columnsOf(fields, values)])).bytes);
      const rewritten = await duckdb.write(`FROM ${path}`, `FIELD_IDS 'auto', ${options}`);
      expect(await decodeFile(rewritten, asDuckDbWrites(fields))).toEqual(values);
    }),
    { seed: options.length, numRuns: 40 },
  );
});

it.each([
  ["boolean", true, "BOOLEAN", "true"],
  ["int", -5, "INTEGER", "-5"],
  ["long", 2n ** 62n, "BIGINT", "4611686018427387904"],
  ["float", 1.5, "FLOAT", "1.5"],
  ["decimal(9, 2)", -150n, "DECIMAL(9,2)", "-1.50"],
  ["decimal(18, 0)", -(10n ** 17n), "DECIMAL(18,0)", "-100000000000000000"],
  ["decimal(21, 1)", -(10n ** 20n) - 1n, "DECIMAL(21,1)", "-10000000000000000000.1"],
  ["date", 19_000, "DATE", "2022-01-08"],
  ["time", 1n, "TIME", "00:00:00.000001"],
  ["timestamp", -1n, "TIMESTAMP", "1969-12-31 23:59:59.999999"],
  ["timestamptz", 1n, "TIMESTAMP WITH TIME ZONE", "1970-01-01 00:00:00.000001+00"],
  ["timestamp_ns", 1n, "TIMESTAMP_NS", "1970-01-01 00:00:00.000000001"],
  ["string", "é".repeat(99), "VARCHAR", "é".repeat(99)],
  ["uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "UUID", "f79c3e09-677c-4bbd-a479-3f349cb785e7"],
  ["binary", Uint8Array.of(255), "BLOB", "\\xFF"],
  [listOf(2, "int"), [1, null], "INTEGER[]", "[1, NULL]"],
])("shows DuckDB a %s, which it finds by its statistics", async (type, value, sqlType, text) => {
  const fields = [fieldOf(1, type)];
  const path = duckdb.save((await encodeFile(fields, [columnsOf(fields, [[value, null]])])).bytes);
  const query = `SELECT typeof(c1), c1::VARCHAR FROM ${path} WHERE c1 = '${text}'::${sqlType}`;
  expect(await duckdb.rows(query)).toEqual([[sqlType, text]]);
});

it("exchanges columns of many pages and row groups with DuckDB, and gives it their ranges", async () => {
  const query = `SELECT i * i, md5(i::VARCHAR), nullif(i % 1000, 7)::INT, range(i % 4) FROM range(150000) AS t(i)`;
  const fields = asDuckDbWrites(["long", "string", "int", listOf(0, "long")].map((type, id) => fieldOf(id, type)));
  const file = await openParquet(sourceOf(await duckdb.write(query, "FIELD_IDS 'auto', PARQUET_VERSION v2")));
  const groups = await Promise.all(file.rowGroups.map((_, index) => file.readRowGroup(index, fields)));
  const path = duckdb.save((await encodeFile(fields, [...groups, groups[0].map((all) => slice(all, 0, 0))])).bytes);
  const differences = `(FROM ${path} EXCEPT ALL ${query}) UNION ALL (${query} EXCEPT ALL FROM ${path})`;
  expect(await duckdb.rows(differences)).toEqual([]);
  const ranges = `SELECT stats_min_value, stats_max_value FROM parquet_metadata(${path}) WHERE column_id = 0`;
  expect(await duckdb.rows(ranges)).toEqual(
    file.rowGroups.map(({ firstRow, rowCount }) => [`${firstRow ** 2}`, `${(firstRow + rowCount - 1) ** 2}`]),
  );
});

it("reads an imported file through a name mapping, and refuses it without one", async () => {
  const query = "SELECT 4000000000::UINTEGER a, [{x: 1::TINYINT}] b, '1970-01-01 00:00:01'::TIMESTAMP_MS c";
  const bytes = await duckdb.write(query, "COMPRESSION snappy");
  const element = { "field-id": 3, names: ["element"], fields: [{ "field-id": 4, names: ["x"] }] };
  const nameMapping = [
    { "field-id": 1, names: ["old", "a"] },
    { "field-id": 2, names: ["b"], fields: [element] },
    { "field-id": 5, names: ["c"] },
  ];
  const list = listOf(3, { type: "struct", fields: [fieldOf(4, "int")] });
  const fields = [fieldOf(1, "long"), fieldOf(2, list), fieldOf(5, "timestamp")];
  expect(await decodeFile(bytes, fields, { nameMapping })).toEqual([[4_000_000_000n], [[[1]]], [1_000_000n]]);
  await expect(decodeFile(bytes, fields)).rejects.toThrow("its columns have no field IDs");
});

it("reads LZ4", async () => {
  const query = "SELECT repeat('ab', i::INT % 400) || md5(i::TEXT) FROM range(1000) t(i)";
  const read = async (codec: string) =>
    decodeFile(await duckdb.write(query, `FIELD_IDS 'auto', COMPRESSION ${codec}`), [fieldOf(0, "string")]);
  expect(await read("lz4_raw")).toEqual(await read("uncompressed"));
});
