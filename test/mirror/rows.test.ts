import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { TestMirror } from "../support/mirror.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;
let db: TestDatabase;
let mirror: TestMirror;

/** Each step is committed to the lake before the next, so that it meets stored rows as well as its own. */
const CASES: Record<string, { setup: string; steps: string[] }> = {
  "unchanged TOAST values, also when the key changes": {
    setup: `CREATE TABLE t (id int PRIMARY KEY, n int, a text, b bytea);
      INSERT INTO t SELECT i, 0, large(i), large(-i)::bytea FROM generate_series(1, 100) i`,
    steps: [
      "UPDATE t SET n = 1; UPDATE t SET id = -id WHERE id % 2 = 0; UPDATE t SET a = large(7) WHERE id % 3 = 0",
      "INSERT INTO t VALUES (500, 0, large(1), NULL); UPDATE t SET id = id + 1000; UPDATE t SET b = NULL WHERE id % 5 = 0",
    ],
  },
  "two rows with TOAST values that trade keys": {
    setup: "CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, large(1)), (2, large(2))",
    steps: ["UPDATE t SET id = 0 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 0"],
  },
  "a key that is itself out of line": {
    setup: `CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
      INSERT INTO t SELECT left(large(i), 2400), i FROM generate_series(1, 5) i`,
    steps: ["UPDATE t SET n = n + 10", "DELETE FROM t WHERE n = 11; UPDATE t SET id = 'x' || id WHERE n = 12"],
  },
  "twins in a table without a key": {
    setup: `CREATE TABLE t (n int, a text, j json);
      INSERT INTO t SELECT i % 3, CASE WHEN i % 2 = 0 THEN large(1) END, '{}' FROM generate_series(1, 30) i`,
    steps: [
      "DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 7); INSERT INTO t SELECT * FROM t",
      "UPDATE t SET n = 1 WHERE ctid IN (SELECT ctid FROM t LIMIT 20); DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 9)",
    ],
  },
  "keyless rows that differ only in digits far behind the point, in an infinity, or in the sign of zero": {
    setup: `CREATE TABLE t (n numeric, f float8, d date);
      INSERT INTO t VALUES ('NaN', 0, 'infinity'), (NULL, '-0', '9999-12-31'), (1e-30, 'NaN', NULL), (0, 'NaN', NULL), (0, 0, NULL), (0, '-0', NULL)`,
    steps: [
      "DELETE FROM t WHERE n = 'NaN' OR n = 1e-30 OR (n = 0 AND f::text = '-0')",
      "UPDATE t SET f = 1 WHERE n IS NULL",
    ],
  },
  "keys that are equal in Postgres, but spelled differently": {
    setup: `CREATE TABLE t (a numeric, b float8, c interval, n int, PRIMARY KEY (a, b, c));
      INSERT INTO t VALUES (1.0, 0, '1 day', 1), (2, 0, '1 day', 2), (3, 0, '1 day', 3)`,
    steps: [
      "UPDATE t SET a = 1.00 WHERE n = 1; UPDATE t SET b = '-0' WHERE n = 2; UPDATE t SET c = '24 hours' WHERE n = 3",
      "UPDATE t SET n = -n",
    ],
  },
  "a deferrable key that is briefly held twice": {
    setup:
      "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 20) i",
    steps: ["UPDATE t SET id = id + 1", "UPDATE t SET id = 23 - id"],
  },
  "a unique index as the identity, in another order than the columns": {
    setup: `CREATE TABLE t (a int NOT NULL, n int, b text NOT NULL); CREATE UNIQUE INDEX u ON t (b, a) INCLUDE (n);
      ALTER TABLE t REPLICA IDENTITY USING INDEX u; INSERT INTO t SELECT i % 3, i, i / 3 FROM generate_series(1, 20) i`,
    steps: ["UPDATE t SET n = -n; UPDATE t SET b = b || 'x' WHERE a = 1; DELETE FROM t WHERE a = 2"],
  },
  "TRUNCATE between writes, savepoints and upserts": {
    setup: "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 20) i",
    steps: [
      "UPDATE t SET n = 0; TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 2); SAVEPOINT s; TRUNCATE t; ROLLBACK TO s",
      "INSERT INTO t VALUES (2, 5), (3, 5) ON CONFLICT (id) DO UPDATE SET n = 9; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 7)",
    ],
  },
  "a transaction many times larger than the memory for a batch": {
    setup: "CREATE TABLE t (id int PRIMARY KEY, a text)",
    steps: [
      `INSERT INTO t SELECT i, repeat(md5(i::text), 10) FROM generate_series(1, 20000) i;
      UPDATE t SET id = -id WHERE id % 3 = 0; ALTER TABLE t ADD n int DEFAULT 4; DELETE FROM t WHERE id % 7 = 0`,
    ],
  },
};
const cases = Object.entries(CASES).map(([name, rest], at) => ({ name, schema: `s${at}`, ...rest }));

beforeAll(async () => {
  server = await startPostgres();
  db = await server.createDatabase();
  await db.ownerSql(`CREATE FUNCTION large(seed int) RETURNS text LANGUAGE sql
    AS $$ SELECT string_agg(md5(seed || ':' || i), '') FROM generate_series(1, 200) i $$`);
  for (const { schema, setup } of cases)
    await db.ownerSql(`CREATE SCHEMA ${schema}; SET search_path = ${schema}, public; ${setup}`);
  mirror = await TestMirror.open(db, { context: () => ({ memoryBytes: 16 * 1024 * 1024 }) });
  mirror.start();
  await mirror.expectEqual();
});

afterAll(async () => {
  await mirror?.dispose();
  await server?.stop();
});

describe("the stream alone keeps a table equal through", () => {
  test.for(cases)("$name", async ({ schema, steps }) => {
    for (const step of steps) {
      await db.ownerSql(`BEGIN; SET search_path = ${schema}, public; ${step}; COMMIT`);
      await mirror.expectEqual(`${schema}.t`);
    }
    expect(mirror.logged.filter((line) => line.includes(`Copied ${schema}.t`))).toHaveLength(1);
  });
});

test("the comparison with Postgres notices a changed, a missing and a doubled row", async () => {
  await db.ownerSql("CREATE TABLE public.few AS SELECT i, i::float8 / 3 AS f FROM generate_series(1, 3) i");
  await mirror.expectEqual("few");
  for (const query of [
    "SELECT i, f + 1e-15 AS f FROM few",
    "SELECT * FROM few WHERE i > 1",
    "TABLE few UNION ALL SELECT * FROM few WHERE i = 1",
  ])
    await expect(mirror.expectRows("few", query)).rejects.toThrow("differs");
});
