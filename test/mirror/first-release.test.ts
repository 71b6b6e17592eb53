import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { currentSchema } from "../../src/format/index.js";
import { MirrorState } from "../../src/mirror/state/store.js";
import { TableEdit, TableIO } from "../../src/writer/index.js";
import { mirrorOf, type TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server?.stop());

/** Stores the tables' records and bindings as the first release did, which knew no `types:` for these. */
async function asFirstRelease({ lake: { catalog } }: TestMirror) {
  const state = new MirrorState(catalog, "app");
  for (const { state: now, ...record } of await state.tables()) {
    const { name, uuid, model } = (await catalog.findTableById(record.uuid))!;
    const { leaves: _, ...binding } = model.mirror!;
    const old = { ...record, options: { ...record.options, types: [] }, placedAs: record.name };
    await catalog.commit({
      author: "mirror",
      tables: [{ name, uuid, requirements: [], updates: [], binding }],
      state: [state.change(`table/${record.oid}`, old)],
    });
    expect(now.kind).toBe("streaming");
  }
}

async function editOf({ lake, cli }: TestMirror) {
  const table = (await lake.catalog.findTable({ namespace: ["public"], name: "t" }))!;
  const io = new TableIO({ storage: lake.storage, cacheDir: join(cli.folder, "edits"), memoryBytes: 2 ** 24 });
  return { table, edit: await TableEdit.open(io, { location: table.metadata.location, metadata: table.metadata }) };
}

test("values that the first release rounded or rejected are read again, and other tables are not", async () => {
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (id int PRIMARY KEY, a numeric, b numeric); INSERT INTO t VALUES (1, 4e-19, 'NaN');
     CREATE TABLE exact AS SELECT 1.5 AS a, 'infinity'::date AS day`,
    { mirror: { tables: ["public.*", { from: "public.t", types: { a: "decimal(38, 18)", b: "decimal(38, 18)" } }] } },
  );
  await mirror.sync();
  expect(await mirror.rows("t")).toEqual([{ id: 1, a: 0n, b: null }]);
  const files = await mirror.files("exact");
  await asFirstRelease(mirror);
  mirror.cli.mirror.tables = ["public.*"];
  await mirror.reopen();
  await mirror.sync();
  expect(await mirror.rows("t")).toEqual([{ id: 1, a: 4n * 10n ** 9n, b: "NaN" }]);
  expect(await mirror.files("exact")).toEqual(files);
});

test.each([", PRIMARY KEY (id)", ""])("rows that the first release doubled are there once (key: '%s')", async (key) => {
  const part = (name: string, from: number) =>
    `CREATE TABLE ${name} PARTITION OF t FOR VALUES FROM (${from}) TO (${from + 10})`;
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (id int, n int ${key}) PARTITION BY RANGE (id); ${part("old", 0)}; ${part("a", 10)};
     INSERT INTO t VALUES (1, 0), (11, 0), (12, 0)`,
  );
  await mirror.sync();
  const [{ oid }] = (await mirror.db.sql("SELECT 'a'::regclass::oid AS oid")) as [{ oid: number }];
  const { edit } = await editOf(mirror);
  const doubled = edit.files().filter(({ file }) => file.path.includes(`/part-${oid}/`));
  await mirror.db.ownerSql(`DROP TABLE old, a; ${part("b", 10)}; INSERT INTO t VALUES (11, 1), (12, 1)`);
  await mirror.sync();

  const again = await editOf(mirror);
  again.edit.addFiles(doubled.map(({ file }) => file));
  const change = await again.edit.finish({ schema: currentSchema(again.table.metadata) });
  await mirror.lake.catalog.commit({ author: "mirror", tables: [{ ...change, name: again.table.name }] });
  expect(await mirror.rows("t")).toHaveLength(5);
  await asFirstRelease(mirror);
  await mirror.sync();
  await mirror.expectRows("t", "TABLE t UNION ALL VALUES (1, 0)");
});
