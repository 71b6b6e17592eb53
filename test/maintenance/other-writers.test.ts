import { copyFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Author, type Catalog, openCatalog } from "../../src/catalog/index.js";
import { currentSchema, currentSnapshot, type Field, schemaUpdates, type Type } from "../../src/format/index.js";
import { deleteUnused } from "../../src/maintenance/deletion.js";
import { Session } from "../../src/planner/index.js";
import { openStorage, type Storage } from "../../src/storage/index.js";
import { TableEdit } from "../../src/writer/index.js";
import { refusal } from "../planner/sql-lake.js";
import { named, snapshotUpdates, struct } from "../support/catalog.js";
import { equalityDeletion } from "../support/equality-deletes.js";
import { batchOf, field } from "../support/tables.js";
import { FIELDS, HOUR_MS, type Tended, tendedTable } from "./tended.js";

/** The table as one that no mirror keeps. */
async function plainTable(options: Parameters<typeof tendedTable>[0] = {}) {
  const t = await tendedTable(options);
  await t.change("mirror", "t", { binding: null });
  const fileCache = { folder: join(t.folder, "cache"), limitBytes: 1e9 };
  const session = (catalog: Catalog = t.catalog) => new Session({ catalog, io: t.newIo(), fileCache });
  return { ...t, session };
}

/** Writes a row's files now, and gives the way to commit them. */
async function slowWrite(t: Tended, author: Author) {
  const { metadata } = await t.stored();
  const edit = await TableEdit.open(t.newIo(), { location: t.location, metadata });
  await edit.append(batchOf(FIELDS, [[2, "slow"]]));
  const change = await edit.finish({ schema: currentSchema(metadata) });
  return () => t.change(author, "t", change);
}

test.each(["mirror", "maintenance", "sql", "client"] as const)(
  "a write by %s is refused once clean-up has taken its files, and a later one is not",
  async (author) => {
    const t = await plainTable();
    await t.write([[1, "first"]]);
    const commit = await slowWrite(t, author);
    await t.maintain();
    expect(await refusal(commit())).toMatch(/^conflict: .*clean-up has removed its files/);
    await (await slowWrite(t, author))();
    expect(await t.rows()).toHaveLength(2);
  },
);

test.each([
  ["before", 2],
  ["after", 1],
])("a write that commits just %s clean-up announces its deletions leaves %i rows", async (when, rowCount) => {
  const t = await plainTable();
  await t.write([[1, "first"]]);
  const commits = [await slowWrite(t, "client")];
  const race = () =>
    commits
      .pop()?.()
      .catch(({ kind }) => expect(kind).toBe("conflict"));
  const { catalog } = t.context;
  const commit: Catalog["commit"] = async (announcement) => {
    if (announcement.state && when === "before") await race();
    const result = await catalog.commit(announcement);
    if (announcement.state) await race();
    return result;
  };
  await t.maintain({ catalog: { ...catalog, commit } });
  expect(commits).toEqual([]);
  expect(await t.rows()).toHaveLength(rowCount);
});

test("a write is refused when a whole clean-up passes between its check and its commit", async () => {
  const t = await plainTable();
  await t.write([[1, "first"]]);
  await slowWrite(t, "client");
  await t.maintain();
  const { metadata } = await t.stored();
  const edit = await TableEdit.open(t.newIo(), { location: t.location, metadata });
  const foreign = { ...edit.files()[0]!.file, path: `${t.location}/data/00000-0-spark.parquet` };
  copyFileSync(new URL(edit.files()[0]!.file.path), new URL(foreign.path));
  edit.addFiles([foreign]);
  const change = await edit.finish({ schema: currentSchema(metadata) });

  const storage = openStorage();
  const write: Storage["write"] = async (url, bytes) => {
    const lease = (await t.catalog.acquireLease("test"))!;
    const file = { url: foreign.path, sizeBytes: foreign.sizeBytes, modifiedMs: 0 };
    await deleteUnused({ ...t.context, catalog: t.catalog, target: t.target, lease }, await t.stored(), [file]);
    await lease.release();
    return storage.write(url, bytes);
  };
  const catalog = await openCatalog({ ...t.options, storage: { ...storage, write } });
  const commit = catalog.commit({ author: "client", tables: [{ ...t.target, ...change }] }).finally(catalog.close);
  expect(await refusal(commit)).toMatch(/^conflict: .*clean-up has removed its files/);
});

test("clean-up spares the files of a statement that is still running", async () => {
  const t = await plainTable();
  await t.write([[1, "first"]]);
  let commitCount = 0;
  const commit: Catalog["commit"] = async (change) => {
    if (++commitCount === 1) await t.maintain();
    return t.catalog.commit(change);
  };
  await t.session({ ...t.catalog, commit }).query("INSERT INTO t VALUES (2, 'slow')");
  expect([commitCount, (await t.rows()).length]).toEqual([1, 2]);
});

test("the metadata log names no file that is gone, and an idle table comes to rest", async () => {
  const t = await plainTable();
  for (let id = 0; id < 5; id++) await t.write([[id, "x"]]);
  const logged = async () => (await t.stored()).metadata["metadata-log"].map((entry) => entry["metadata-file"]);
  rmSync(new URL((await logged())[1]!));
  await t.maintain();
  expect((await logged()).filter((url) => !existsSync(new URL(url)))).toEqual([]);
  await t.maintain();
  expect(await logged()).toHaveLength(3);
  const { metadataLocation } = await t.stored();
  await t.maintain();
  expect((await t.stored()).metadataLocation).toBe(metadataLocation);
});

test.each([
  { "flink.job-id": "a", "flink.max-committed-checkpoint-id": "7" },
  { "kafka.connect.offsets.control.group": '{"0":7}' },
  { "spark.sql.streaming.queryId": "q", "spark.sql.streaming.epochId": "7" },
])("the way back to a stream's last snapshot stays: %j", async (summary) => {
  const t = await plainTable();
  for (const id of [1, 2]) await t.write([[id, "streamed"]], [], { summary: summary as never });
  await t.write([[3, "other"]]);
  await t.maintain();
  const { snapshots } = (await t.stored()).metadata;
  expect(snapshots.map((snapshot) => snapshot["sequence-number"])).toEqual([2, 3, 4]);
  expect(snapshots[0]!.summary).toMatchObject(summary);
});

test("a table's own age for snapshots holds for staged ones too, and past max_snapshots", async () => {
  const properties = { "history.expire.max-snapshot-age-ms": String(HOUR_MS) };
  const t = await plainTable({ properties, policy: { maxSnapshots: 1 } });
  for (const id of [1, 2]) await t.write([[id, "x"]]);
  const { metadata } = await t.stored();
  const [staged] = snapshotUpdates(metadata).filter((update) => update.action === "add-snapshot");
  const snapshot = { ...staged!.snapshot, "manifest-list": currentSnapshot(metadata)!["manifest-list"] };
  await t.change("client", "t", { updates: [{ action: "add-snapshot", snapshot }] });
  expect((await t.maintain()).snapshotsExpired).toBe(0);
});

test("equality deletes become position deletes only in a snapshot that Java's rewrites look at", async () => {
  const t = await plainTable({ policy: { keepSnapshotsMs: HOUR_MS } });
  await t.write(Array.from({ length: 100 }, (_, id) => [id, "x"]));
  for (let id = 0; id < 27; id++)
    await t.change("client", "t", {
      updates: await equalityDeletion((await t.stored()).metadata, [FIELDS[0]!], [[id]]),
    });
  await t.tend();
  expect(currentSnapshot((await t.stored()).metadata)!.summary).toMatchObject({
    operation: "overwrite",
    "removed-equality-delete-files": "27",
  });
  expect(await t.rows()).toHaveLength(73);
});

test("defaults inside structs, and of nested columns, read alike in SQL and after a compaction", async () => {
  const withDefault = (each: Field, value: unknown): Field => ({ ...each, "initial-default": value });
  const listOf = (id: number, element: Type): Type => ({
    type: "list",
    "element-id": id,
    element,
    "element-required": false,
  });
  const shape = (...members: Field[]) => [FIELDS[0]!, field(2, "s", struct(field(3, "a", "int"), ...members))];
  const t = await plainTable({ fields: shape(), formatVersion: 3 });
  await t.write([[1, [5]]]);
  await t.write([[2, null]]);
  const fields = [
    ...shape(withDefault(field(4, "b", "string"), "x")),
    withDefault(field(5, "whole", struct(withDefault(field(6, "c", "int"), 7))), {}),
    withDefault(field(7, "l", listOf(8, "int")), [1, null]),
    withDefault(
      field(9, "m", {
        type: "map",
        "key-id": 10,
        key: "string",
        "value-id": 11,
        value: "int",
        "value-required": false,
      }),
      { keys: ["k"], values: [3] },
    ),
  ];
  await t.change("client", "t", { updates: schemaUpdates(struct(...fields)) });
  const read = async () => (await t.session().query("FROM t ORDER BY id")).rows.map((row) => row.join("|"));
  const wanted = ["1|{'a': 5, 'b': x}|{'c': 7}|[1, NULL]|{k=3}", "2||{'c': 7}|[1, NULL]|{k=3}"];
  expect(await read()).toEqual(wanted);
  expect((await t.maintain()).filesRead).toBe(2);
  expect(await read()).toEqual(wanted);
});

test("instants in nanoseconds fail only the statements that would cut them", async () => {
  const t = await plainTable({ fields: [FIELDS[0]!, field(2, "seen", "timestamptz_ns")], formatVersion: 3 });
  await t.write([
    [1, 1001n],
    [2, 1002n],
  ]);
  await t.session().query("DELETE FROM t WHERE id = 2");
  expect((await t.session().query("SELECT id FROM t")).rows).toEqual([["1"]]);
  expect(await refusal(t.session().query("CREATE TABLE u AS FROM t"))).toMatch(/cannot read seen exactly/);
  await t.maintain();
  expect(await t.rows()).toEqual([[1, 1001n]]);
});

test("a table with a variant column is left with a warning", async () => {
  const t = await plainTable({ formatVersion: 3 });
  for (const id of [1, 2]) await t.write([[id, "x"]]);
  await t.change("client", "t", { updates: schemaUpdates(struct(...FIELDS, field(3, "v", "variant"))) });
  expect((await t.maintain()).notes).toEqual([expect.stringMatching(/^not compacted.*variant/)]);
});

test("under block, neither SQL nor a client renames a table, until the table allows it", async () => {
  const t = await plainTable({ properties: { "lake.on-breaking": "block" } });
  expect(await refusal(t.session().alter("ALTER TABLE t RENAME TO u"))).toMatch(/^refused: Renaming public.t breaks/);
  expect(await refusal(t.catalog.renameTable(named("t"), named("u")))).toMatch(/^refused: Renaming/);
  await t.session().alter("ALTER TABLE t SET TBLPROPERTIES ('lake.on-breaking' = 'warn'); ALTER TABLE t RENAME TO u");
  expect((await t.catalog.allTables()).map(({ name }) => name.name)).toEqual(["u"]);
});
