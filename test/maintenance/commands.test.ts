import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { sleep } from "../../src/base/index.js";
import { TestLake, type TestLakeOptions, until } from "../support/lake.js";
import { startMinio } from "../support/minio.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { filesIn } from "../support/tables.js";
import { placesHolding } from "./places.js";

// Each test starts a dozen processes.
vi.setConfig({ testTimeout: 180_000 });

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

function lakeOf(options: TestLakeOptions = {}) {
  const lake = new TestLake(options);
  onTestFinished(() => lake.dispose());
  const csv = async (sql: string) => (await lake.call("sql", "--format", "csv", sql)).trim().split(/\r?\n/).slice(1);
  const loseCatalog = () => {
    for (const end of ["", "-wal", "-shm"]) rmSync(join(lake.folder, `lake.db${end}`), { force: true });
  };
  return { lake, csv, loseCatalog };
}

async function mirrored(setUp: string, options: TestLakeOptions = {}) {
  const db = await postgres.createDatabase();
  await db.sql(setUp);
  return { db, ...lakeOf({ source: db.url, ...options }) };
}

/** Runs the statement over and over until the returned function is called. */
function keepRunning(action: () => Promise<unknown>) {
  let goesOn = true;
  const ended = (async () => {
    while (goesOn) await action().then(() => sleep(20));
  })();
  return () => {
    goesOn = false;
    return ended;
  };
}

test("lake run compacts and expires by itself while a partitioned table keeps changing", async () => {
  const { db, lake } = await mirrored(
    `CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
     CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
     CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
     INSERT INTO t SELECT g, 0 FROM generate_series(1, 2000) g`,
    { config: { maintenance: true, max_snapshots: 3, grace_period: "0s" } },
  );
  await lake.start("run", "--log-level", "debug");
  const stop = keepRunning(() =>
    db.sql("UPDATE t SET n = n + 1 WHERE id % 200 = $1", [Math.floor(Math.random() * 200)]),
  );
  await until("a compaction", () => /public.t: rewrote .* expired/.test(lake.log()));
  await lake.call("maintain", "t");
  await stop();
  await db.sql("TRUNCATE t0");
  await lake.call("verify");
  await lake.stop();
  expect(lake.log()).not.toMatch(/Could not|error/);
});

test("a full disk shows in status and metrics, and once it has room the mirror and maintenance go on", async () => {
  const { db, lake } = await mirrored("CREATE TABLE t (id serial PRIMARY KEY, n int); CREATE TABLE log (n int)", {
    config: { maintenance: true, keep_snapshots: "0s" },
  });
  const write = () => db.sql("UPDATE t SET n = n + 1; INSERT INTO t (n) VALUES (0); INSERT INTO log VALUES (1)");
  const metrics = async () => (await fetch(`${lake.uri}/metrics`)).text();
  for (const _ of ["a copy", "a snapshot to expire"]) await write().then(() => lake.call("sync"));
  const mark = join(lake.folder, "full");
  const preload = fileURLToPath(new URL("../support/full-disk.cjs", import.meta.url));
  Object.assign(lake.env, { LAKE_TEST_FULL: mark, NODE_OPTIONS: `--require ${JSON.stringify(preload)}` });
  await lake.start();
  writeFileSync(mark, "");
  await write();
  await db.sql("CREATE TABLE late AS SELECT 1 AS id");
  await until("a failure", () => /Could not maintain public.t,/.test(lake.log()));
  expect(await metrics()).toMatch(/lake_maintenance_healthy 0.*lake_maintenance_failing_seconds{table="public.t"}/s);
  expect(await lake.attempt("status", "--check")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/app: .*disk is full.*maintenance: public.t: It has failed .*disk is full/s),
  });

  rmSync(mark);
  await write();
  await lake.call("verify");
  await until("health", async () => (await lake.attempt("status", "--check")).code === 0);
  await lake.stop();
  expect(filesIn(lake.folder).filter((path) => path.endsWith(".partial"))).toEqual([]);
});

describe("lake purge", () => {
  test("reaches the SQL cache and what kills left behind", async () => {
    const [minio, db] = [await startMinio(), await postgres.createDatabase()];
    onTestFinished(() => minio.stop());
    await db.sql("CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a-forget-me'), (2, 'b')");
    const { lake } = lakeOf({ s3: minio, source: db.url });
    await lake.call("sync");
    await lake.call("sql", "CREATE TABLE u AS SELECT 'a-dropped' AS name; FROM u; DROP TABLE u PURGE");
    const query = lake.spawn("sql", "SELECT count(DISTINCT name || i % 2) FROM t, range(1000000000000) r (i)");
    await until("a query", () => filesIn(lake.folder).filter((path) => /sql\/files/.test(path)).length === 2);
    query.child.kill("SIGKILL");
    await query.ended;
    expect(await placesHolding(lake.folder, "forget-me")).toHaveLength(2);

    await lake.call("purge", "t", "--where", "id = 1", "--yes");
    await lake.call("maintain");
    for (const text of ["forget-me", "a-dropped"]) expect(await placesHolding(lake.folder, text)).toEqual([]);
  });

  test("erases rows, columns and rejects from every file while the mirror goes on", async () => {
    const { db, lake, csv } = await mirrored(
      `CREATE TABLE users (id int PRIMARY KEY, name text, fax text, phone text, score numeric(5, 1), n int DEFAULT 0);
       INSERT INTO users SELECT g, 'user', 'old-fax', 'own-phone', 1 FROM generate_series(1, 500) g;
       INSERT INTO users VALUES (777777, 'a-forget-me', NULL, NULL, 'NaN'), (502, 'a-by-where', NULL, NULL, 1);
       CREATE TABLE other (id int PRIMARY KEY, score numeric(5, 1)); INSERT INTO other VALUES (1, 'NaN')`,
      { mirror: { tables: [{ from: "public.*", types: { score: "decimal(5, 1)" } }] } },
    );
    await lake.start();
    await lake.wait();
    await lake.call("alter", "CALL system.create_tag('users', 'start'); CALL system.create_branch('users', 'side')");
    await db.sql("DELETE FROM users WHERE id = 777777; ALTER TABLE users DROP fax");
    await lake.wait();
    const args = ["purge", "users", "--column", "fax", "--column", "phone", "--where", "name = 'a-by-where'"];
    const asked = await lake.attempt(...args);
    expect(asked).toMatchObject({ code: 2, stderr: expect.stringMatching(/--yes/) });
    for (const phrase of [
      "1 row that --where",
      "2 rows of the tag start",
      "keeps the tag start, the branch side",
      "1 row in _lake.rejects",
    ])
      expect(asked.stdout).toContain(phrase);
    expect(await csv("SELECT count(phone) FROM users")).toEqual(["500"]);

    const stop = keepRunning(() => db.sql("UPDATE users SET n = n + 1 WHERE id IN (1, $1)", [1 + (Date.now() % 500)]));
    const spools = join(lake.folder, "warehouse/_lake_spool", JSON.parse(await lake.call("status", "--json")).app.slot);
    mkdirSync(spools, { recursive: true });
    writeFileSync(join(spools, "stranded.frames"), "a-forget-me");
    await lake.call(...args, "--yes").finally(stop);
    await lake.wait();
    await lake.stop();
    const [{ sum }] = (await db.sql("SELECT sum(n) FROM users")) as [{ sum: string }];
    expect(await csv("SELECT count(*), sum(n), count(fax), count(phone) FROM users_v1")).toEqual([`500,${sum},0,0`]);
    expect(await csv("SELECT table_name FROM _lake.rejects")).toEqual(["public.other"]);
    for (const text of ["forget-me", "by-where", "old-fax", "own-phone", "id=777777"])
      expect(await placesHolding(lake.folder, text), text).toEqual([]);
  });

  test("of a column takes its default too, out of old versions and of the record of schema changes", async () => {
    const { db, lake, csv } = await mirrored(
      "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 77, a text DEFAULT 'forget-a'); INSERT INTO t VALUES (1)",
      { config: { format_version: 3 } },
    );
    await lake.call("sync");
    await db.sql("ALTER TABLE t ADD b text DEFAULT 'forget-b'");
    await lake.call("sync");
    await db.sql("ALTER TABLE t RENAME b TO c; ALTER TABLE t ALTER c SET DEFAULT 'forget-c'");
    await db.sql("ALTER TABLE t DROP a, DROP c");
    await lake.call("sync");
    await lake.call("purge", "t", "--column", "a", "--column", "c", "--yes");
    expect(await csv("SELECT count(*), count(a), count(b) FROM t_v2")).toEqual(["1,0,0"]);
    expect(await csv("SELECT count(*), count(*) FILTER (change LIKE '%77%') FROM _lake.schema_changes")).toEqual([
      "6,1",
    ]);
    expect(await placesHolding(join(lake.folder, "warehouse"), "forget-")).toEqual([]);
  });

  test("refuses a mistake before it erases anything, and owns up to files that it must leave", async () => {
    const { lake, csv } = lakeOf();
    await lake.call("sql", "CREATE TABLE t AS SELECT 1 AS id, 'x' AS note; CALL system.create_tag('t', 'start')");
    for (const [args, message] of [
      [["--column", "nate"], /never had a column nate.*Did you mean note/s],
      [["--column", "id", "--column", "note"], /no column left/],
      [["--where", "nope = 1"], /nope/],
      [["--where", "true; DROP TABLE t"], /not one condition/],
      [["--where", "true", "--where", "false"], /more than once/],
    ] as const) {
      const { code, stderr } = await lake.attempt("purge", "t", "--yes", ...args);
      expect([code === 0, stderr]).toEqual([false, expect.stringMatching(message)]);
    }
    expect(await csv('SELECT note FROM "t@start"')).toEqual(["x"]);
    const data = filesIn(lake.folder).find((path) => path.endsWith(".parquet"))!;
    writeFileSync(join(data, "../00000-0-spark.parquet"), "");
    const { code, stderr } = await lake.attempt("purge", "t", "--yes");
    expect([code, stderr]).toEqual([1, expect.stringMatching(/1 file that another engine may be about to commit/)]);
  });
});

describe("after a loss", () => {
  const SOURCE = `CREATE TABLE "naïve t" (id int PRIMARY KEY, n int); INSERT INTO "naïve t" VALUES (1, 0), (2, 0);
    CREATE TABLE log (line text); INSERT INTO log VALUES ('a')`;
  const OWN = `ALTER TABLE "naïve t" ADD COLUMN own VARCHAR; UPDATE "naïve t" SET own = 'mine' WHERE id = 1;
    CREATE TABLE notes AS SELECT 1 AS id; CALL system.create_tag('notes', 'start'); INSERT INTO notes VALUES (2);
    CREATE VIEW v AS SELECT max(id) AS top FROM notes`;
  const LATER = `UPDATE "naïve t" SET n = 1; ALTER TABLE "naïve t" ADD extra int; INSERT INTO log VALUES ('a');
    CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)`;
  const slots = "SELECT FROM pg_replication_slots WHERE database = current_database()";

  test("of everything, a backup on S3 brings it back, and the mirror catches up with no gap", async () => {
    const minio = await startMinio();
    onTestFinished(() => minio.stop());
    const s3 = { endpoint: minio.endpoint, region: minio.region, path_style: true };
    const { db, lake, csv, loseCatalog } = await mirrored(SOURCE, { config: { s3 }, env: minio.env });
    const backup = `s3://${minio.bucket}/backup`;
    await lake.call("sync");
    await lake.call("sql", OWN);
    await lake.call("backup", backup);
    expect(await lake.call("backup", backup)).toMatch(/took 0 new files/);
    await db.sql(LATER);
    await lake.call("sync");
    expect((await lake.attempt("restore", backup)).stderr).toMatch(/catalog is not empty/);

    loseCatalog();
    rmSync(join(lake.folder, "warehouse"), { recursive: true });
    expect((await lake.attempt("backup", backup)).stderr).toMatch(/backup of another catalog/);
    await lake.call("restore", backup);
    expect(await csv('SELECT top, (SELECT count(*) FROM "notes@start") FROM v')).toEqual(["2,1"]);
    await lake.call("sync");
    await lake.call("verify");
    expect(await csv('SELECT n, own, (FROM late) FROM "naïve t" WHERE id = 1')).toEqual(["1,mine,1"]);
    expect(await db.sql(slots)).toHaveLength(1);
  });

  test("of the catalog, a rebuild finds each table's name and latest commit, and the mirror its slot", async () => {
    const { db, lake, csv, loseCatalog } = await mirrored(SOURCE);
    await lake.call("sync");
    await lake.call(
      "sql",
      `${OWN}; CREATE TABLE gone AS SELECT 1; DROP TABLE gone; ALTER TABLE log SET TBLPROPERTIES ('k' = 'v')`,
    );
    await db.sql(LATER);
    await lake.call("sync");
    await lake.call("sql", "INSERT INTO notes VALUES (3)");

    loseCatalog();
    expect((await lake.attempt("maintain")).stderr).toMatch(/is empty, but.*lake rebuild.*lake restore/s);
    expect(await lake.call("rebuild")).toMatch(/public.late *\n.*public.gone-\w+ +it was dropped/s);
    expect(await csv("FROM v")).toEqual(["3"]);
    await db.sql("INSERT INTO log VALUES ('b'); INSERT INTO late VALUES (2)");
    await lake.call("sync");
    await lake.call("verify");
    expect(await csv('SELECT n, own, (SELECT count(*) FROM late) FROM "naïve t" WHERE id = 1')).toEqual(["1,mine,2"]);
    expect(await db.sql(slots)).toHaveLength(1);
  });

  test("of a catalog in Postgres and of a data file, a rebuild stops and a restore brings both back", async () => {
    const [first, second] = [await postgres.createDatabase(), await postgres.createDatabase()];
    const { lake, csv } = lakeOf({ config: { catalog: first.url } });
    await lake.call("sql", "CREATE SCHEMA shop; CREATE TABLE shop.t AS SELECT 1 AS id; INSERT INTO t VALUES (2)");
    await lake.call("backup", "copy");
    expect(readdirSync(join(lake.folder, "copy")).sort()).toEqual(["lake-backup.json", "lake-files"]);
    rmSync(filesIn(join(lake.folder, "warehouse")).findLast((path) => path.endsWith(".parquet"))!);
    lake.config.catalog = second.url;
    expect((await lake.attempt("rebuild", "--take-over")).stderr).toMatch(/shop.t: .*parquet is missing/);
    expect(await lake.call("restore", "copy", "--check")).toMatch(/backup is intact: 1 table/);
    expect(await lake.call("restore", "copy", "--take-over")).toMatch(/put back 1 file/);
    expect(await csv("FROM shop.t ORDER BY id")).toEqual(["1", "2"]);
  });
});
