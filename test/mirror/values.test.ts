import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { typeName } from "../../src/format/index.js";
import { mirrorOf, TestMirror } from "../support/mirror.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server?.stop());

const LARGE = `CREATE FUNCTION large(seed int) RETURNS text LANGUAGE sql
  AS $$ SELECT string_agg(md5(seed || ':' || i), '') FROM generate_series(1, 200) i $$`;

const typesOf = async (mirror: TestMirror, table: string) =>
  (await mirror.read(table)).fields.map(({ type }) => typeName(type)).join("; ");

describe("with no option set, a column moves to a type that holds", () => {
  const CASES: Record<string, { setup: string; later: string; types: [string, string] }> = {
    "more decimals, found by the copy, and then more digits than any decimal has": {
      setup: "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 2 / 3::numeric), (2, 1e15)",
      later: "INSERT INTO t VALUES (3, 1e20)",
      types: ["int; decimal(38, 21)", "int; string"],
    },
    "a larger number, NaN and a second dimension, brought by the stream": {
      setup: `CREATE TABLE t (id int PRIMARY KEY, wei numeric NOT NULL, sum numeric(8,2), cells int[]);
        INSERT INTO t VALUES (1, 1e18, 1, '{1}')`,
      later: "INSERT INTO t VALUES (2, 150e18, 'NaN', '{{1,2},{3,4}}')",
      types: ["int; decimal(38, 18); decimal(8, 2); list<int>", "int; decimal(38, 8); string; string"],
    },
    "an array's elements, and a time too late for Iceberg, without a key": {
      setup: "CREATE TABLE t (ns numeric[], at timestamptz); INSERT INTO t VALUES ('{1.5,NULL}', 'infinity')",
      later: "INSERT INTO t VALUES ('{4e-19}', '294276-01-01Z')",
      types: ["list<decimal(38, 18)>; timestamptz", "list<decimal(38, 28)>; string"],
    },
    "a key": {
      setup: "CREATE TABLE t (id numeric(5,2) PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)",
      later: "INSERT INTO t VALUES ('NaN', 2); UPDATE t SET n = -n",
      types: ["decimal(5, 2); int", "string; int"],
    },
    "a default": {
      setup: "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
      later: "ALTER TABLE t ADD n numeric DEFAULT 1e-30",
      types: ["int", "int; decimal(38, 34)"],
    },
    "its values, and stays there when they go, through a widening": {
      setup: "CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2)); INSERT INTO t VALUES (1, 'NaN'), (2, 1)",
      later: "DELETE FROM t WHERE id = 1; ALTER TABLE t ALTER n TYPE numeric(9,2) USING n + 1",
      types: ["int; string", "int; string"],
    },
    "its values, until the source gives it another type": {
      setup: "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1e-40)",
      later: "ALTER TABLE t ALTER n TYPE numeric(9,2)",
      types: ["int; string", "int; decimal(9, 2)"],
    },
  };
  const cases = Object.entries(CASES).map(([name, rest], at) => ({ name, schema: `s${at}`, ...rest }));
  let db: TestDatabase;
  let mirror: TestMirror;

  beforeAll(async () => {
    db = await server.createDatabase();
    for (const { schema, setup } of cases)
      await db.ownerSql(`CREATE SCHEMA ${schema}; SET search_path = ${schema}; ${setup}`);
    mirror = await TestMirror.open(db);
    mirror.start();
    await mirror.expectEqual();
  });

  afterAll(() => mirror?.dispose());

  test.for(cases)("$name", async ({ schema, later, types }) => {
    expect(await typesOf(mirror, `${schema}.t`)).toBe(types[0]);
    await db.ownerSql(`SET search_path = ${schema}; ${later}`);
    await mirror.expectEqual(`${schema}.t`);
    expect(await typesOf(mirror, `${schema}.t`)).toBe(types[1]);
  });

  test("all of them, as a type change on record, with nothing rounded or rejected", async () => {
    expect(await mirror.schemaChanges()).toContainEqual(
      expect.objectContaining({
        kind: "change_type",
        column: "sum",
        from: "decimal(8, 2)",
        to: "string",
        copied: true,
      }),
    );
    expect(await mirror.rows("_lake.rejects")).toEqual([]);
    expect((await mirror.status()).warnings.filter((warning) => /rounded|did not fit/.test(warning))).toEqual([]);
    for (const verification of await mirror.verify()) expect(verification.differences).toEqual([]);
  });
});

test("rows that the source no longer has follow their column to its new type", async () => {
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (id int PRIMARY KEY, n numeric, sum numeric(8,2), tags text[], zip text, cents int) PARTITION BY RANGE (id);
     CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (10) TO (20);
     INSERT INTO t VALUES (1, 1e17, 1.5, '{"a b",NULL}', '10115', 5), (2, NULL, NULL, NULL, 'SW1A', NULL),
       (11, 0.25, 2, '{c}', '7', 6), (12, 1, 1, '{}', '8', 7)`,
    { mirror: { soft_delete: true } },
  );
  mirror.start();
  await mirror.wait();
  await mirror.db.ownerSql("DROP TABLE t_0; DELETE FROM t WHERE id = 11");
  await mirror.wait();
  await mirror.db.ownerSql("INSERT INTO t VALUES (13, 2 / 3::numeric, 'NaN', '{{a},{b}}', '9', 8)");
  await mirror.wait();
  await mirror.db.ownerSql("ALTER TABLE t ALTER zip TYPE int USING zip::int");
  await mirror.wait();
  await mirror.db.ownerSql("ALTER TABLE t ALTER cents TYPE numeric(9,2) USING cents / 100.0");
  await mirror.wait();
  expect(await typesOf(mirror, "t")).toBe("int; decimal(38, 20); string; string; int; decimal(9, 2); boolean");
  await mirror.expectRows(
    "t",
    `SELECT *, false AS _deleted FROM t UNION ALL VALUES
     (1, 1e17, 1.50, '{"a b",NULL}'::text[], 10115, NULL::numeric, false), (2, NULL, NULL, NULL, NULL, NULL, false),
     (11, 0.25, 2.00, '{c}', 7, NULL, true)`,
  );
  const rejects = (await mirror.rows("_lake.rejects")).map((row) => `${row.key} ${row.column_name} ${row.value}`);
  expect(rejects.sort()).toEqual(["id=1 cents 5", "id=11 cents 6", "id=2 zip SW1A"]);
});

test("a table over auto_copy_limit says which column waits for its new type, and moves when asked", async () => {
  const mirror = await mirrorOf(server, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1)", {
    mirror: { auto_copy_limit: "1kB" },
  });
  mirror.start();
  await mirror.wait();
  await mirror.db.ownerSql("INSERT INTO t VALUES (2, 'NaN')");
  await expect(mirror.wait()).rejects.toThrow(/a value of n needs another type.*auto_copy_limit/s);
  await mirror.resync("t");
  await mirror.expectEqual();
  expect(await typesOf(mirror, "t")).toBe("int; string");
});

test("without an initial copy, a row arrives with its large values, though the source has moved on", async () => {
  const mirror = await mirrorOf(
    server,
    `${LARGE}; CREATE TABLE t (id int PRIMARY KEY, n int, body text NOT NULL, secret text, gone text);
     INSERT INTO t SELECT g, 0, large(g), large(-g), large(0) FROM generate_series(1, 200) g`,
    { mirror: { initial_copy: false, tables: [{ from: "public.t", mask: { secret: "redact" } }] } },
  );
  await mirror.sync();
  const swapKeys = (a: number, b: number) =>
    `UPDATE t SET id = 0 WHERE id = ${a}; UPDATE t SET id = ${a} WHERE id = ${b}; UPDATE t SET id = ${b} WHERE id = 0`;
  // Each change of the shape has the rows before it applied, while the source already shows all that follows.
  for (const sql of [
    "UPDATE t SET n = 1 WHERE id <= 150",
    "ALTER TABLE t RENAME body TO content",
    `${swapKeys(1, 2)}; UPDATE t SET id = -id WHERE id = 3; DELETE FROM t WHERE id = 4`,
    "UPDATE t SET content = large(999) WHERE id = 5; UPDATE t SET id = -id, n = 1 WHERE id = 151",
    "ALTER TABLE t DROP gone",
    swapKeys(1, 6),
  ])
    await mirror.db.ownerSql(sql);
  await mirror.sync();
  await mirror.expectRows("t", "SELECT id, n, content, '[redacted]' AS secret FROM t WHERE n = 1");
  expect(await mirror.rows("_lake.rejects")).toEqual([]);
});
