import { existsSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Catalog } from "../../src/catalog/index.js";
import { currentSchema, currentSnapshot } from "../../src/format/index.js";
import { protectPendingFiles } from "../../src/table-files/index.js";
import { TableEdit } from "../../src/writer/index.js";
import { named } from "../support/catalog.js";
import { batchOf, filesIn, sorted } from "../support/tables.js";
import { placesHolding } from "./places.js";
import { FIELDS, HOUR_MS, type Tended, tendedTable } from "./tended.js";

const DAY_MS = 24 * HOUR_MS;

/** Ahead of the real time, so that files on disk are never from the future. */
function clock(start = "2100-03-01T09:30:00Z") {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(start), shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  return (ms: number) => vi.setSystemTime(Date.now() + ms);
}

const head = async (t: Tended) => (await t.stored()).metadata["current-snapshot-id"]!;
const snapshots = async (t: Tended) => (await t.stored()).metadata.snapshots.map((each) => each["snapshot-id"]);
const refs = async (t: Tended) => Object.keys((await t.stored()).metadata.refs).sort();
const makeRef = (t: Tended, name: string, type: "tag" | "branch" = "tag") =>
  t.update({ actions: [{ kind: "create-ref", name, type }] });

/** Each commit replaces the table's one row, so there is never anything to compact. */
async function writeMany(t: Tended, count: number, between = () => {}) {
  const ids = [];
  for (let i = 0; i < count; i++) {
    between();
    await t.write([[1, `v${i}`]]);
    ids.push(await head(t));
  }
  return ids;
}

test("a snapshot stays for as long as it was current within keep_snapshots", async () => {
  const pass = clock();
  const t = await tendedTable({ policy: { keepSnapshotsMs: 1.5 * HOUR_MS } });
  const ids = await writeMany(t, 5, () => pass(HOUR_MS));
  await t.maintain();
  expect(await snapshots(t)).toEqual(ids.slice(2));
});

test("the cap holds whatever their age, but not against a tag or a reader that has yet to catch up", async () => {
  const t = await tendedTable({ policy: { keepSnapshotsMs: DAY_MS, maxSnapshots: 2 } });
  const [tagged] = await writeMany(t, 1);
  await makeRef(t, "__proto__");
  const ids = await writeMany(t, 5);
  await t.maintain({ neighbours: { ...t.context.neighbours, snapshotsInUse: async () => [ids[1]!] } });
  expect(await snapshots(t)).toEqual([tagged, ...ids.slice(1)]);
  await t.maintain();
  expect(await snapshots(t)).toEqual([tagged, ...ids.slice(3)]);
  expect(await t.rows(FIELDS, "__proto__")).toEqual([[1, "v0"]]);
});

test("a tag that is made while its snapshot is about to expire keeps it", async () => {
  const t = await tendedTable();
  const [first] = await writeMany(t, 3);
  const updates = [{ action: "set-snapshot-ref", "ref-name": "late", type: "tag", "snapshot-id": first! } as const];
  const commit: Catalog["commit"] = (change) => t.update({ updates }).then(() => t.context.catalog.commit(change));
  await t.maintain({ catalog: { ...t.context.catalog, commit } });
  expect(await t.rows(FIELDS, "late")).toEqual([[1, "v0"]]);
  expect(await snapshots(t)).toHaveLength(2);
});

test("a branch with rows of its own can still be promoted after compaction and expiry", async () => {
  const t = await tendedTable();
  await t.change("mirror", "t", { binding: null });
  for (const id of [1, 2]) await t.write([[id, "main"]]);
  await makeRef(t, "b", "branch");
  const { metadata } = await t.stored();
  const edit = await TableEdit.open(t.newIo(), { location: t.location, metadata, ref: "b" });
  await edit.append(batchOf(FIELDS, [[3, "branch"]]));
  await t.update(await edit.finish({ schema: currentSchema(metadata) }));
  expect((await t.maintain()).filesWritten).toBe(1);
  await t.update({ actions: [{ kind: "fast-forward", ref: "main", to: "b" }] });
  expect(sorted(await t.rows())).toEqual(["1|main", "2|main", "3|branch"]);
});

test("restore points hold the table as of each hour, each day and each truncation, and then expire", async () => {
  const pass = clock("2100-03-01T22:30:00Z");
  const t = await tendedTable({ policy: { restorePoints: true } });
  await writeMany(t, 3, () => pass(HOUR_MS));
  await t.write([], [1], { summary: { "lake.cause": "truncate" } });
  await t.maintain();
  const [truncation, ...others] = await refs(t);
  expect(others).toEqual(["lake-daily-2100-03-02", "lake-hourly-2100-03-02T00", "lake-hourly-2100-03-02T01", "main"]);
  expect(truncation).toMatch(/^lake-before-truncate-2100-03-02T01-30/);
  expect(await t.rows(FIELDS, truncation)).toEqual([[1, "v2"]]);
  expect(await t.rows(FIELDS, "lake-hourly-2100-03-02T01")).toEqual([[1, "v1"]]);
  pass(DAY_MS);
  await t.maintain();
  expect(await refs(t)).toEqual([truncation, "lake-daily-2100-03-02", "main"]);
  pass(7 * DAY_MS);
  await t.maintain();
  expect([await refs(t), t.dataOnDisk()]).toEqual([["main"], []]);
});

test("a table that is truncated all the time keeps only its latest restore points", async () => {
  clock();
  const t = await tendedTable({ policy: { restorePoints: true } });
  for (let i = 0; i < 30; i++) await t.write([[1, `v${i}`]], [], { summary: { "lake.cause": "truncate" } });
  await t.maintain();
  const tags = (await refs(t)).slice(0, -1);
  expect(tags).toHaveLength(24);
  expect(await t.rows(FIELDS, tags[0])).toEqual([[1, "v5"]]);
});

test("the grace period starts when a file loses its last snapshot, however old the file is", async () => {
  const pass = clock();
  const t = await tendedTable({ policy: { graceMs: HOUR_MS } });
  await t.write([[1, "old"]]);
  pass(30 * DAY_MS);
  await t.write([[1, "new"]]);
  expect(await t.maintain()).toMatchObject({ snapshotsExpired: 1, filesDeleted: 0 });
  pass(HOUR_MS / 2);
  expect((await t.maintain()).filesDeleted).toBe(0);
  pass(HOUR_MS / 2);
  expect((await t.maintain()).filesWaiting).toBe(0);
  expect(t.dataOnDisk()).toHaveLength(1);
});

test("another engine's uncommitted file waits three days, and a copy's for as long as it runs", async () => {
  const t = await tendedTable();
  await t.write([[1, "a"]]);
  const stray = join(t.onDisk, "data", "00000-0-spark.parquet");
  writeFileSync(stray, "x");
  await t.maintain();
  expect(existsSync(stray)).toBe(true);
  utimesSync(stray, new Date(Date.now() - 4 * DAY_MS), new Date(Date.now() - 4 * DAY_MS));
  await t.maintain({ neighbours: { ...t.context.neighbours, claimOn: async () => "files" } });
  expect(existsSync(stray)).toBe(true);
  await t.maintain();
  expect(existsSync(stray)).toBe(false);
});

test("with no grace period, the batch that a mirror is writing still keeps its files", async () => {
  const t = await tendedTable();
  await t.write([[1, "a"]]);
  const { metadata } = await t.stored();
  const edit = await TableEdit.open(t.newIo(), { location: t.location, metadata });
  await edit.append(batchOf(FIELDS, [[2, "b"]]));
  await t.maintain({ neighbours: { ...t.context.neighbours, hasWriter: async () => true } });
  await t.change("mirror", "t", await edit.finish({ schema: currentSchema(metadata) }));
  expect(sorted(await t.rows())).toEqual(["1|a", "2|b"]);
});

test("a writer that holds its pending files keeps them, however long it takes and whatever is committed", async () => {
  const t = await tendedTable();
  const hold = await protectPendingFiles(t.catalog, t.location);
  const edit = await TableEdit.open(t.newIo(), { location: t.location, metadata: (await t.stored()).metadata });
  await edit.append(batchOf(FIELDS, [[2, "b"]]));
  await t.write([[1, "a"]]);
  clock()(DAY_MS);
  await t.maintain();
  expect(t.dataOnDisk()).toHaveLength(2);
  await hold!.release();
  await t.maintain();
  expect(t.dataOnDisk()).toHaveLength(1);
});

test("the folder that an engine named after a value goes with its last file", async () => {
  const t = await tendedTable();
  await t.write([[1, "a"]], [], { folder: "email=a@b.c/day=1" });
  await t.write([], [1]);
  await t.maintain();
  expect(readdirSync(join(t.onDisk, "data"))).toEqual([]);
});

test("old metadata and stale projections go, and the ones being served stay", async () => {
  const t = await tendedTable();
  await writeMany(t, 5);
  const stale = await t.catalog.loadTable(named("t_v1"));
  await t.maintain();
  const served = await t.catalog.loadTable(named("t_v1"));
  await t.maintain();
  expect([stale, served].map((each) => existsSync(new URL(each.metadataLocation)))).toEqual([false, true]);
  expect(filesIn(t.onDisk).filter((path) => path.endsWith(".metadata.json"))).toHaveLength(5);
});

test("nothing is deleted while a manifest list cannot be read, or where gc.enabled is false", async () => {
  const t = await tendedTable();
  await t.write([[1, "tagged"]]);
  await makeRef(t, "old");
  await writeMany(t, 2);
  rmSync(new URL(currentSnapshot((await t.stored()).metadata, "old")!["manifest-list"]!));
  await expect(t.maintain()).rejects.toMatchObject({ kind: "not-found" });
  await t.update({ updates: [{ action: "set-properties", updates: { "gc.enabled": "false" } }] });
  expect((await t.maintain()).notes.join()).toMatch(/gc.enabled/);
  expect(t.dataOnDisk()).toHaveLength(3);
});

test("under purge_within a deleted row is in no file after that time, whatever else would keep it", async () => {
  const pass = clock();
  const policy = {
    purgeWithinMs: 32 * DAY_MS,
    keepSnapshotsMs: 365 * DAY_MS,
    graceMs: 365 * DAY_MS,
    restorePoints: true,
  };
  const t = await tendedTable({ policy });
  await t.write([
    [1, "aaa-forget-me"],
    [2, "stays"],
    [3, "stays"],
  ]);
  await t.tend();
  await makeRef(t, "old");
  await makeRef(t, "side", "branch");
  await t.write([], [1]);
  for (let day = 0; day < 32; day++) {
    pass(DAY_MS);
    await t.tend();
    if (day === 5) expect(await t.rows(FIELDS, "old")).toHaveLength(3);
  }
  expect(await placesHolding(t.folder, "forget-me")).toEqual([]);
  for (const ref of ["main", "old", "side"]) expect(sorted(await t.rows(FIELDS, ref))).toEqual(["2|stays", "3|stays"]);
});
