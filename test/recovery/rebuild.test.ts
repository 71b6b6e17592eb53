import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { LakeError } from "../../src/base/index.js";
import { type Catalog, type Durability, openCatalog, type StateRow } from "../../src/catalog/index.js";
import { rebuildCatalog } from "../../src/maintenance/index.js";
import { openStorage, type Storage } from "../../src/storage/index.js";
import { randomFrom, SEED } from "../mirror/seams.js";
import { creationOf, failure, field, named, temporaryCatalog } from "../support/catalog.js";
import { commandsOn, cutShort } from "./commands.js";

const durabilityOf = (key: string) => key.split("/")[0] as Durability;
const AS_IT_IS = { recoveredState: (rows: readonly StateRow[]) => [...rows], stateInTable: async () => [] };
const setting = (name: string, value: number) => ({
  name: named(name),
  requirements: [],
  updates: [{ action: "set-properties" as const, updates: { n: String(value) } }],
});

/** A storage that notes each request, and fails all from the moment that `writesLeft` runs out. */
function watched() {
  const real = openStorage();
  const watch = { requests: [] as string[], writesLeft: Number.POSITIVE_INFINITY };
  const storage: Storage = new Proxy(real, {
    get: (target, method: keyof Storage) => (url: string, bytes: Uint8Array) => {
      watch.requests.push(method);
      if (method === "write") watch.writesLeft--;
      if (watch.writesLeft < 0 && (method === "write" || method === "delete"))
        return Promise.reject(new LakeError("unavailable", "killed"));
      return (target[method] as Storage["write"])(url, bytes);
    },
  });
  return { storage, watch };
}

async function essenceOf(catalog: Catalog) {
  const { entries, namespaces, state } = await catalog.exportContents();
  const pointers = entries.map(({ registeredMs: _, ...entry }) => entry);
  return { pointers, namespaces, state: state.filter(({ key }) => !key.startsWith("never/")) };
}

test("whenever a process is killed, a rebuild gives the catalog of before or after its last commit", async () => {
  const random = randomFrom(SEED);
  for (let round = 0; round < 12; round++) {
    const { storage, watch } = watched();
    const { catalog, options, folder } = await temporaryCatalog({ storage, durabilityOf });
    await catalog.createNamespace(["public"]);
    const names: string[] = [];
    const commits = [
      (n: number) => {
        names.push(`t${n}`);
        return { tables: [creationOf(catalog, `t${n}`, [field(1, "id")])] };
      },
      (n: number) => ({ tables: [setting(names[0]!, n)], state: [{ key: "never/position", value: `${n}` }] }),
      (n: number) => ({ tables: [setting(names[0]!, n)], state: [{ key: `at-once/${n % 3}`, value: `${n}` }] }),
      (n: number) => ({
        tables: names.map((name) => setting(name, n)),
        state: [{ key: "with-table/", value: `${n}` }],
      }),
      (n: number) => ({ tables: names.map((name) => setting(name, n)) }),
      (n: number) => ({ state: [{ key: `at-once/${n % 3}`, value: undefined }] }),
      async () => ({ drops: [(await catalog.findTable(named(names.pop()!)))!.uuid] }),
      async (n: number) => {
        const { uuid } = (await catalog.findTable(named(names.splice(0, 1, `r${n}`)[0]!)))!;
        return { renames: [{ uuid, to: named(`r${n}`) }] };
      },
    ];
    const step = async (n: number) =>
      catalog.commit({ author: "sql", ...(await commits[names.length > 0 ? random(commits.length) : 0]!(n)) });
    for (let n = 0; n < 15; n++) await (random(10) === 0 ? catalog.checkpoint() : step(n));
    const before = await essenceOf(catalog);
    watch.writesLeft = random(3);
    await step(99).catch(() => undefined);
    const [after, wasKilled] = [await essenceOf(catalog), watch.writesLeft < 0];

    const rebuilt = await openCatalog({ ...options, storage: openStorage(), database: `${folder}/rebuilt.db` });
    const context = {
      catalog: rebuilt,
      storage: openStorage(),
      ...AS_IT_IS,
    };
    await rebuildCatalog(context, { takeOver: true, acceptDamage: false });
    expect(await essenceOf(rebuilt).finally(() => rebuilt.close())).toEqual(wasKilled ? before : after);
  }
});

test("only a commit with news for the journal costs a write, and the journal stays short", async () => {
  const { storage, watch } = watched();
  const { catalog, create, options } = await temporaryCatalog({ storage, durabilityOf });
  await create("t", [field(1, "id")]);
  const costOf = async (action: () => Promise<unknown>) => {
    watch.requests.length = 0;
    await action();
    return watch.requests.join();
  };
  const commit = (keys: string[], value: number, hasTable = false) =>
    costOf(() =>
      catalog.commit({
        author: "sql",
        tables: hasTable ? [setting("t", value)] : [],
        state: keys.map((key) => ({ key, value: `${value}` })),
      }),
    );
  expect(await commit(["never/a", "soon/a", "with-table/a"], 1)).toBe("");
  expect(await commit(["never/a"], 2, true)).toBe("read,write");
  expect(await commit(["at-once/a"], 3)).toBe("read,write");
  expect(await commit(["at-once/a"], 3)).toBe("");
  for (let n = 0; n < 110; n++) await commit(["at-once/b"], n);
  const journal = async () => {
    const files = [];
    for await (const { url } of openStorage().list(`${options.warehouse}/_lake_catalog/journal`)) files.push(url);
    return files;
  };
  expect((await journal()).length).toBeLessThan(20);
  await catalog.checkpoint();
  expect([await costOf(() => catalog.checkpoint()), (await journal()).length]).toEqual(["", 1]);
  await commit(["soon/a"], 4);
  expect(await costOf(() => catalog.close())).toBe("read,write");
});

test("a change that the journal missed is written before the next commit builds on it", async () => {
  const { storage, watch } = watched();
  const { catalog, create, openAnother, options, folder } = await temporaryCatalog({ storage, durabilityOf });
  await create("t", [field(1, "id")]);
  watch.writesLeft = 1;
  await catalog.commit({ author: "sql", tables: [setting("t", 1)], state: [{ key: "at-once/receipt", value: "1" }] });
  watch.writesLeft = Number.POSITIVE_INFINITY;
  await (await openAnother()).commit({ author: "sql", tables: [setting("t", 2)] });
  const rebuilt = await openCatalog({ ...options, database: `${folder}/rebuilt.db` });
  const context = { catalog: rebuilt, storage, ...AS_IT_IS };
  await rebuildCatalog(context, { takeOver: true, acceptDamage: false });
  expect(await essenceOf(rebuilt).finally(() => rebuilt.close())).toEqual(await essenceOf(catalog));
});

test("drops, renames and views need no maintenance, and commits that a restore undid stay undone", async () => {
  const lake = commandsOn();
  await lake.sql("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE gone AS SELECT 1; CREATE VIEW v AS SELECT 1");
  await lake.sql(`DROP TABLE gone; ALTER TABLE a RENAME TO "naïve b"; CREATE OR REPLACE VIEW v AS SELECT 2`);
  await lake.backUp();
  await lake.sql(`INSERT INTO "naïve b" VALUES (2)`);
  await lake.sql("CREATE TABLE late AS SELECT 1");
  const all = `SELECT sum(id), (FROM v) FROM "naïve b"`;
  const names = async () => (await lake.rebuild()).entries.map(({ name }) => name.name).sort();
  lake.loseCatalog();
  expect([await names(), await lake.sql(all)]).toEqual([["late", "naïve b", "v"], ["3|2"]]);
  lake.loseCatalog();
  await lake.restore();
  lake.loseCatalog();
  expect([await names(), await lake.sql(all)]).toEqual([["naïve b", "v"], ["1|2"]]);
});

test.each([true, false])("a file is not loaded twice after a rebuild, with a journal or without: %s", async (has) => {
  const lake = commandsOn();
  writeFileSync(lake.path("1.csv"), "id\n1\n");
  await lake.cli.call("load", "1.csv", "--into", "sales");
  if (!has) rmSync(lake.path("warehouse", "_lake_catalog"), { recursive: true });
  lake.loseCatalog();
  await lake.rebuild();
  await lake.cli.call("load", "1.csv", "--into", "sales");
  expect(await lake.sql("SELECT id FROM sales")).toEqual(["1"]);
});

async function threeCommits() {
  const lake = commandsOn();
  await lake.sql("CREATE TABLE t AS SELECT 1 AS id");
  const known = lake.files("warehouse", /parquet$/);
  await lake.sql("INSERT INTO t SELECT range FROM range(1000)");
  const middle = lake.files("warehouse", /parquet$/).find((file) => !known.includes(file))!;
  await lake.sql("INSERT INTO t VALUES (2), (3)");
  lake.loseCatalog();
  return { ...lake, middle };
}

test.each([
  ["missing", (file: string) => rmSync(file)],
  ["cut short", cutShort],
])("a rebuild stops at a data file that is %s, and never goes back to an earlier commit", async (fault, damage) => {
  const lake = await threeCommits();
  const intact = readFileSync(lake.middle);
  damage(lake.middle);
  const naming = new RegExp(`public.t: .*${basename(lake.middle)} is ${fault}`);
  await expect(lake.rebuild()).rejects.toMatchObject(failure("failed", naming));
  await expect(lake.sql("FROM t")).rejects.toThrow(/is empty/);
  expect((await lake.rebuild({ acceptDamage: true })).faults).toEqual([expect.stringMatching(naming)]);
  writeFileSync(lake.middle, intact);
  expect(await lake.sql("SELECT count(*) FROM t")).toEqual(["1003"]);
});

test("a rebuild stops at a damaged metadata file or journal", async () => {
  const lake = await threeCommits();
  cutShort(lake.files("warehouse", /metadata.json$/).at(-1)!);
  await expect(lake.rebuild()).rejects.toThrow(/00002-.*json is damaged/);
  cutShort(lake.files("warehouse", /journal/).at(-1)!);
  await expect(lake.rebuild()).rejects.toThrow(/journal.*json is damaged/);
  expect((await lake.rebuild({ acceptDamage: true })).entries).toEqual([{ name: named("t"), isGuessed: true }]);
  expect(await lake.sql("SELECT count(*) FROM t")).toEqual(["1001"]);
});

test("a catalog of release 0.1 claims its warehouse, and the first housekeeping gives that a journal", async () => {
  const lake = commandsOn();
  await lake.sql("CREATE TABLE a AS SELECT 1 AS id");
  await lake.sql("ALTER TABLE a RENAME TO b");
  rmSync(lake.path("warehouse", "_lake_catalog"), { recursive: true });
  new Sqlite(lake.path("lake.db"))
    .exec(
      `DROP TABLE head; DROP TABLE unsaved; ALTER TABLE entries DROP registered_ms; DELETE FROM migrations WHERE version > 1;
       INSERT INTO state VALUES ('load/a', '{}'), ('subscription/a', '{}')`,
    )
    .close();
  await lake.using(({ catalog }) => catalog.checkpoint());
  lake.loseCatalog();
  expect((await lake.rebuild()).entries).toEqual([{ name: named("b"), isGuessed: false }]);
  expect(await lake.using(({ catalog }) => catalog.listState(""))).toEqual([{ key: "load/a", value: "{}" }]);
});

test("a warehouse of release 0.1 is never taken for an empty one, and is rebuilt by its saved names", async () => {
  const lake = commandsOn();
  await lake.sql("CREATE TABLE gone AS SELECT 1; CREATE TABLE a AS SELECT 1 AS id");
  await lake.sql("DROP TABLE gone; ALTER TABLE a RENAME TO b");
  const { namespaces, entries } = await lake.using(({ catalog }) => catalog.exportContents());
  const unpointed = entries.map(({ registeredMs: _, ...entry }) => ({ ...entry, metadataLocation: "" }));
  const names = { format: 1, namespaces, entries: unpointed, state: [], files: [], atMs: Date.now() };
  await lake.sql("CREATE TABLE late AS SELECT 2 AS id");
  lake.loseCatalog();
  rmSync(lake.path("warehouse", "_lake_catalog"), { recursive: true });
  await expect(lake.open()).rejects.toMatchObject({ fix: expect.stringMatching(/lake rebuild.*lake restore/) });
  mkdirSync(lake.path("warehouse", "_lake_catalog"));
  writeFileSync(lake.path("warehouse", "_lake_catalog", "names.json"), JSON.stringify(names));
  expect((await lake.rebuild()).entries).toEqual([
    { name: named("late"), isGuessed: true },
    { name: named("b"), isGuessed: false },
  ]);
  expect([await lake.sql("FROM b, late"), lake.files("warehouse", /names.json/)]).toEqual([["1|2"], []]);
});
