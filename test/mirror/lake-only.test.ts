import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { typeName } from "../../src/format/index.js";
import { mirrorOf, TestMirror } from "../support/mirror.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server?.stop());

const OPTIONS = { mirror: { soft_delete: true, dropped_columns: "keep" } };

/** `was` remembers each row's first key, from which its label and its dropped column follow. */
const SETUP = `CREATE TABLE t (id int PRIMARY KEY, was int, amt int, fax text);
  INSERT INTO t SELECT g, g, g, 'fax ' || g FROM generate_series(1, 5) g`;
const LOSSES = "DELETE FROM t WHERE id = 5; ALTER TABLE t DROP fax";
const edits = (
  table: string,
) => `ALTER TABLE ${table} ADD label VARCHAR; ALTER TABLE ${table} RENAME COLUMN amt TO amount;
  ALTER TABLE ${table} ALTER COLUMN amount TYPE BIGINT; ALTER TABLE ${table} ALTER COLUMN amount FIRST`;

async function edit(mirror: TestMirror, tables: string[]) {
  await mirror.cli.call("sql", tables.map((t) => `${edits(t)}; UPDATE ${t} SET label = 'row ' || id`).join("; "));
}

async function expectAllKept(mirror: TestMirror, table: string, gone = "(5, 5, 5)") {
  const { fields } = await mirror.read(table);
  expect(fields.map(({ name }) => name)).toEqual(["amount", "id", "was", "fax", "_deleted", "label"]);
  expect(typeName(fields[0]!.type)).toBe("long");
  await mirror.expectRows(
    table,
    `SELECT *, amt AS amount, 'fax ' || was AS fax, 'row ' || was AS label FROM (
       SELECT id::text, was, amt, false AS _deleted FROM ${table}
       UNION ALL SELECT id::text, was, amt, true FROM (VALUES ${gone}) gone(id, was, amt)) rows`,
  );
}

describe("the lake's own column, its edits, a kept column and soft-deleted rows last through", () => {
  const twin = (id = "int") =>
    `CREATE TABLE t_new (amt int, was int, id ${id} PRIMARY KEY); INSERT INTO t_new SELECT amt, was, id FROM t`;
  const CASES: Record<string, { steps: string[]; gone?: string }> = {
    updates: { steps: ["UPDATE t SET amt = -amt, id = id + 10"] },
    "a twin that takes the dropped table's name": { steps: [`${twin()}; DROP TABLE t; ALTER TABLE t_new RENAME TO t`] },
    "a twin that was mirrored already, with a key of another type": {
      steps: [twin("text"), "DROP TABLE t; ALTER TABLE t_new RENAME TO t"],
    },
    "a trade of names": {
      steps: [twin("numeric(9)"), "ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t", "DROP TABLE t_old"],
    },
    "a trade of names in two transactions": {
      steps: [`${twin()}; ALTER TABLE t RENAME TO t_old`, "ALTER TABLE t_new RENAME TO t"],
    },
    "changes of keys and a delete while the table waits for its copy": {
      steps: [
        `UPDATE t SET id = 0 WHERE id = 1; ALTER TABLE t ALTER amt TYPE int USING amt * 2;
         UPDATE t SET id = 1 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 0;
         UPDATE t SET amt = 77, id = 30 WHERE id = 3; DELETE FROM t WHERE id = 30`,
      ],
      gone: "(5, 5, 5), (30, 3, 77)",
    },
    "a change of the key's type": { steps: ["ALTER TABLE t ALTER id TYPE text; UPDATE t SET id = 'x' WHERE id = '1'"] },
  };
  const cases = Object.entries(CASES).map(([name, rest], at) => ({ name, schema: `s${at}`, ...rest }));
  let db: TestDatabase;
  let mirror: TestMirror;
  const run = (schema: string, sql: string) => db.ownerSql(`BEGIN; SET search_path = ${schema}; ${sql}; COMMIT`);

  beforeAll(async () => {
    db = await server.createDatabase();
    for (const { schema } of cases) await run(schema, `CREATE SCHEMA ${schema}; ${SETUP}`);
    mirror = await TestMirror.open(db, OPTIONS);
    await mirror.sync();
    await edit(
      mirror,
      cases.map(({ schema }) => `${schema}.t`),
    );
    for (const { schema } of cases) await run(schema, LOSSES);
    mirror.start();
    await mirror.wait();
  });

  afterAll(() => mirror?.dispose());

  test.for(cases)("$name", async ({ schema, steps, gone }) => {
    for (const step of steps) {
      await run(schema, step);
      await mirror.wait();
    }
    await expectAllKept(mirror, `${schema}.t`, gone);
  });
});

test("they last through a teardown, and a resync onto another database", async () => {
  const mirror = await mirrorOf(server, SETUP, OPTIONS);
  await mirror.sync();
  await edit(mirror, ["t"]);
  await mirror.db.ownerSql(LOSSES);
  await mirror.sync();
  await mirror.teardown();
  await mirror.db.ownerSql("UPDATE t SET amt = 0");
  mirror.cli.mirror.initial_copy = false;
  await mirror.reopen();
  await mirror.sync();
  await expectAllKept(mirror, "t");

  const other = await server.createDatabase();
  onTestFinished(() => other.drop());
  await other.ownerSql(`${SETUP}; ${LOSSES}; UPDATE t SET amt = 0`);
  mirror.cli.mirror.source = other.url;
  await mirror.reopen();
  await mirror.resync();
  await mirror.sync();
  await expectAllKept(mirror, "t");
});

test("a dropped column keeps its values through a copy of a table without a key", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t (n numeric, fax int); INSERT INTO t SELECT g % 2, g FROM generate_series(1, 6) g",
  );
  await mirror.sync();
  await mirror.db.ownerSql("ALTER TABLE t DROP fax; INSERT INTO t VALUES (1e-30)");
  await mirror.sync();
  await mirror.expectRows(
    "t_master",
    "SELECT g % 2 AS n, g AS fax, g % 2 AS n_v1 FROM generate_series(1, 6) g UNION SELECT 1e-30, NULL, 0",
  );
});
