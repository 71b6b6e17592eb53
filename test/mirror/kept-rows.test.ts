import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { TestMirror } from "../support/mirror.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server?.stop());

const part = (name: string, from: number, to: number) =>
  `CREATE TABLE ${name} PARTITION OF t FOR VALUES FROM (${from}) TO (${to})`;
const detach = (name: string) => `ALTER TABLE t DETACH PARTITION ${name}`;
const move = (name: string) => `INSERT INTO t TABLE ${name}; DROP TABLE ${name}`;

/** Each row is there twice in a table without a key. The partition `old` is dropped first, and its rows must stay. */
const setup = (key: string) => `CREATE TABLE t (day int, id int, n int ${key}) PARTITION BY RANGE (day);
  ${part("old", 0, 10)}; ${part("a", 10, 20)}; ${part("b", 20, 30)}; CREATE TABLE rest PARTITION OF t DEFAULT;
  INSERT INTO t SELECT g % 40, g ${key ? "" : "% 80"}, 0 FROM generate_series(1, 160) g;
  CREATE TABLE archive AS TABLE old`;

const CASES: Record<string, string[]> = {
  "splitting a partition, and changing its rows at once": [
    `${detach("a")}; ${part("a1", 10, 15)}; ${part("a2", 15, 20)}; ${move("a")};
     DELETE FROM t WHERE day = 11; UPDATE t SET id = -id WHERE day = 12; UPDATE t SET n = 1 WHERE day = 13`,
  ],
  "merging two, in several transactions": [`${detach("a")}; ${detach("b")}`, part("ab", 10, 30), move("a"), move("b")],
  "attaching a filled copy of one": [
    `${detach("a")}; CREATE TABLE a2 (LIKE a INCLUDING ALL); INSERT INTO a2 SELECT day, id, 1 FROM a; DROP TABLE a`,
    "ALTER TABLE t ATTACH PARTITION a2 FOR VALUES FROM (10) TO (20)",
  ],
  "taking rows out of the default one, and attaching it again": [
    `${detach("rest")}; ${part("c", 30, 35)}; INSERT INTO t SELECT * FROM rest WHERE day < 35;
     DELETE FROM rest WHERE day < 35; ALTER TABLE t ATTACH PARTITION rest DEFAULT`,
  ],
  "moving one into a new default one": [
    `${detach("rest")}; ${detach("b")}; CREATE TABLE rest2 PARTITION OF t DEFAULT; ${move("rest")}; ${move("b")}`,
  ],
};
const ALL_CASES = [", PRIMARY KEY (day, id)", ""].flatMap((key, side) =>
  Object.entries(CASES).map(([name, steps], at) => ({ name, key, steps, schema: `s${side}${at}` })),
);

describe.each([true, false])("(trigger: %s) kept rows are neither doubled nor lost by", (trigger) => {
  // Without the trigger a new partition is copied, and a row that has come and gone by then leaves no trace.
  const cases = ALL_CASES.filter(({ name }) => trigger || !name.endsWith("at once"));
  let db: TestDatabase;
  let mirror: TestMirror;
  const run = (schema: string, sql: string) => db.ownerSql(`BEGIN; SET search_path = ${schema}; ${sql}; COMMIT`);

  beforeAll(async () => {
    db = await server.createDatabase();
    for (const { schema, key } of cases) await run(schema, `CREATE SCHEMA ${schema}; ${setup(key)}`);
    mirror = await TestMirror.open(db, { trigger, mirror: { tables: ["*.t"] } });
    mirror.start();
    await mirror.wait();
    const scripts = cases.map(({ steps }) => ["DROP TABLE old", ...steps]);
    for (let step = 0; scripts.some((script) => script[step]); step++) {
      for (const [at, { schema }] of cases.entries()) if (scripts[at]![step]) await run(schema, scripts[at]![step]!);
      await mirror.wait();
    }
  });

  afterAll(() => mirror?.dispose());

  test.for(cases)("$name $key", ({ schema }) =>
    mirror.expectRows(`${schema}.t`, `TABLE ${schema}.t UNION ALL TABLE ${schema}.archive`),
  );

  test("a resync, and a teardown", async () => {
    await mirror.resync();
    await mirror.wait();
    await mirror.stop();
    await mirror.teardown();
    await mirror.sync();
    for (const { schema } of cases)
      await mirror.expectRows(`${schema}.t`, `TABLE ${schema}.t UNION ALL TABLE ${schema}.archive`);
    for (const verification of await mirror.verify()) expect(verification.differences).toEqual([]);
  });
});
