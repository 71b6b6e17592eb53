import { execFileSync } from "node:child_process";
import { cpSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { triggerSetupSql } from "../../src/mirror/index.js";
import { until } from "../support/lake.js";
import { mirrorOf, TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";

const TABLES = `CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 10, 100), (2, 20, 200);
  CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1), (1)`;
const WRITES = "UPDATE t SET a = a + 1; INSERT INTO keyless VALUES (2)";

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());

const copies = ({ logged }: TestMirror) => logged.filter((line) => line.includes("Copied public.t ")).length;

async function identityOf({ db }: TestMirror, table: string) {
  return (await db.sql("SELECT relreplident FROM pg_class WHERE oid = $1::regclass", [table]))[0]!.relreplident;
}

async function lakeObjects({ db }: TestMirror) {
  const rows = await db.sql(`SELECT slot_name AS name FROM pg_replication_slots WHERE database = current_database()
    UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT evtname FROM pg_event_trigger
    UNION ALL SELECT nspname FROM pg_namespace WHERE nspname = '_lake'`);
  return rows.map(({ name }) => name);
}

test("migrations made while the trigger is disabled are found, also once it is on again", async () => {
  const mirror = await mirrorOf(server, TABLES);
  const { sql } = mirror.db;
  const triggers = (state: string) =>
    ["ddl", "drop", "rewrite"].map((name) => `ALTER EVENT TRIGGER lake_${name} ${state};`).join("");
  mirror.start();
  await mirror.wait();
  for (const statements of [
    `${triggers("DISABLE")} ALTER TABLE t DROP b, ADD b int; INSERT INTO t VALUES (3, 3, 3); ${triggers("ENABLE ALWAYS")}`,
    `${triggers("DISABLE")} ALTER TABLE t ALTER a TYPE int USING -a; ${triggers("ENABLE ALWAYS")} ALTER TABLE t ADD c int`,
    "ALTER EVENT TRIGGER lake_rewrite DISABLE; ALTER TABLE t ALTER a TYPE int USING a * 2",
    `ALTER TABLE t RENAME a TO z; ${triggers("DISABLE")} ALTER TABLE t ADD a int DEFAULT 1`,
  ]) {
    await sql(`${statements}; UPDATE t SET id = id + 10`);
    await mirror.expectEqual();
  }
  expect((await mirror.status()).warnings.join()).toContain("no event trigger");
});

test("forged notices and markers change nothing, and cost no copy", async () => {
  const mirror = await mirrorOf(server, TABLES);
  mirror.start();
  await mirror.wait();
  const forge = `SELECT pg_logical_emit_message(transactional, prefix, content)
    FROM unnest('{t,f}'::bool[]) transactional, unnest('{lake.notice,lake.marker}'::text[]) prefix,
      unnest(ARRAY['', '{', repeat('x', 32) || json_build_object('format', 99, 'dropped', ARRAY['t'::regclass::int8])]) content`;
  for (const sql of [forge, `${forge}; ${WRITES}; ALTER TABLE t RENAME b TO c; ${forge}; ${WRITES}`]) {
    await mirror.db.ownerSql(sql);
    await mirror.expectEqual();
  }
  expect(copies(mirror)).toBe(1);
  expect((await mirror.schemaChanges()).map(({ kind }) => kind)).toEqual(["add_table", "add_table", "rename_column"]);
});

test("a migration under an old snapshot does not undo the one that it cannot see", async () => {
  const mirror = await mirrorOf(server, TABLES);
  mirror.start();
  await mirror.wait();
  const late = await mirror.db.connect();
  await late.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
  await mirror.db.ownerSql("ALTER TABLE t DROP b, ADD b int DEFAULT 5");
  await late.query("ALTER TABLE t RENAME a TO z; INSERT INTO t VALUES (3, 3, 3); COMMIT");
  await mirror.expectEqual();
});

test("with an administrator's trigger, a plain role follows a rewrite without a copy, and leaves the trigger", async () => {
  const mirror = await mirrorOf(server, TABLES, { trigger: false });
  mirror.start();
  await mirror.wait();
  await mirror.db.sql(triggerSetupSql(mirror.config));
  await mirror.wait();
  await mirror.db.ownerSql(`ALTER TABLE t ALTER a TYPE bigint, DROP CONSTRAINT t_pkey; ${WRITES}`);
  await mirror.expectEqual();
  expect(copies(mirror)).toBe(1);

  await mirror.stop();
  const { leftSql } = await mirror.teardown();
  expect([await identityOf(mirror, "t"), await identityOf(mirror, "keyless")]).toEqual(["d", "d"]);
  await mirror.db.sql(leftSql!);
  expect(await lakeObjects(mirror)).toEqual([]);
});

test("two mirrors share a database, and one's teardown leaves the other working", async () => {
  const first = await mirrorOf(server, TABLES);
  const second = await TestMirror.open(first.db);
  onTestFinished(() => second.dispose());
  for (const mirror of [first, second]) mirror.start();
  await Promise.all([first.wait(), second.wait()]);
  await first.db.ownerSql(`ALTER TABLE t ALTER b TYPE bigint; ${WRITES}`);
  await Promise.all([first.expectEqual(), second.expectEqual()]);

  await first.stop();
  await first.teardown();
  await first.db.ownerSql("ALTER TABLE t ALTER a TYPE bigint; UPDATE keyless SET n = 3");
  await second.expectEqual();
  expect(copies(second)).toBe(1);
});

test("keyless: skip leaves a table untouched until it has a key", async () => {
  const mirror = await mirrorOf(server, TABLES, { mirror: { keyless: "skip" } });
  mirror.start();
  await mirror.expectEqual("t");
  expect([await mirror.findTable("keyless"), await identityOf(mirror, "keyless")]).toEqual([undefined, "d"]);
  expect((await mirror.status()).warnings.join()).toContain("public.keyless is left out");
  await mirror.db.ownerSql("UPDATE keyless SET n = 2; ALTER TABLE keyless ADD id serial PRIMARY KEY");
  await mirror.expectEqual();
});

test.each(["keep", "drop"])("dropped_partitions: %s holds through a resync and verify", async (choice) => {
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (k int PRIMARY KEY, a int) PARTITION BY RANGE (k); CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (5);
      CREATE TABLE p2 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1), (3, 1), (7, 7)`,
    { mirror: { dropped_partitions: choice } },
  );
  mirror.start();
  await mirror.wait();
  await mirror.db.ownerSql(
    "UPDATE t SET a = 2 WHERE k = 1; DROP TABLE p1; INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE k = 7",
  );
  for (const step of [() => mirror.wait(), () => mirror.resync().then(() => mirror.wait())]) {
    await step();
    await mirror.expectRows("t", choice === "keep" ? "TABLE t UNION ALL VALUES (1, 2)" : "TABLE t");
  }
  expect(await mirror.verify()).toMatchObject([{ sourceRows: 1, differences: [] }]);
});

test("a table that cannot be followed stops, says why, and goes on once the cause is gone", async () => {
  const mirror = await mirrorOf(
    server,
    `${TABLES}; CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY LIST (k); CREATE TABLE p PARTITION OF parts DEFAULT`,
  );
  mirror.start();
  await mirror.wait();
  await mirror.db.ownerSql(`ALTER TABLE p SET UNLOGGED; INSERT INTO parts VALUES (1); ${WRITES}`);
  await expect(mirror.wait()).rejects.toThrow(/public\.parts is stopped.*unlogged/);
  await mirror.expectEqualNow("t", "keyless");
  expect(await mirror.rows("parts")).toEqual([]);
  expect(await mirror.status()).toMatchObject({
    healthy: false,
    tables: [{}, { state: "stopped" }, { state: "streaming" }],
  });
  await mirror.db.ownerSql("ALTER TABLE p SET LOGGED");
  await mirror.expectEqual();
});

test("teardown leaves nothing in the source, and a later run carries on the tables' history", async () => {
  const mirror = await mirrorOf(server, TABLES);
  await mirror.sync();
  const { uuid } = (await mirror.findTable("t"))!;
  await mirror.teardown();
  expect([await lakeObjects(mirror), await identityOf(mirror, "keyless")]).toEqual([[], "d"]);
  await mirror.expectEqualNow();
  await mirror.db.ownerSql(`${WRITES}; ALTER TABLE t DROP b`);
  await mirror.expectEqual();
  expect((await mirror.findTable("t"))!.uuid).toBe(uuid);
});

test("a slot or a publication that was dropped, or a table taken out of it, leads to a copy and no gap", async () => {
  const mirror = await mirrorOf(server, TABLES);
  await mirror.sync();
  const { slot } = await mirror.status();
  for (const loss of [
    `SELECT pg_drop_replication_slot('${slot}')`,
    `DROP PUBLICATION ${slot}`,
    `ALTER PUBLICATION ${slot} DROP TABLE t; ${WRITES}; ALTER PUBLICATION ${slot} ADD TABLE t`,
  ]) {
    await until(
      "a free slot",
      async () =>
        (await mirror.db.sql(`SELECT FROM pg_replication_slots WHERE active AND slot_name = '${slot}'`)).length === 0,
    );
    await mirror.db.sql(loss);
    await mirror.db.ownerSql(WRITES);
    await mirror.expectEqual();
  }
  expect(copies(mirror)).toBe(4);
});

test("a catalog restored from an older backup leads to a copy and no gap", async () => {
  const mirror = await mirrorOf(server, TABLES);
  const [live, backup] = [join(mirror.cli.folder, "lake.db"), join(mirror.cli.folder, "backup.db")];
  const whileClosed = async (action: () => void) => {
    await mirror.lake.catalog.close();
    action();
    await mirror.reopen();
  };
  await mirror.sync();
  await whileClosed(() => cpSync(live, backup));
  await mirror.db.ownerSql(WRITES);
  await mirror.sync();
  await whileClosed(() => {
    for (const suffix of ["-wal", "-shm"]) rmSync(live + suffix, { force: true });
    cpSync(backup, live);
  });
  await mirror.db.ownerSql(WRITES);
  await mirror.expectEqual();
  expect(copies(mirror)).toBe(2);
});

test("a replaced source stops the mirror, with the lake as it was, until a resync", async () => {
  const mirror = await mirrorOf(server, TABLES);
  await mirror.sync();
  const other = await server.createDatabase();
  await other.ownerSql("CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (9, 'other')");
  mirror.cli.mirror.source = other.url;
  await mirror.reopen();
  await expect(mirror.sync()).rejects.toThrow("not the one that was mirrored");
  await mirror.expectEqualNow();
  expect(await mirror.resync()).toBe("done");
  expect(await mirror.rows("t")).toEqual([{ id: 9, a: "other" }]);
});

test("the mirror goes on after Postgres restarts or crashes, repeating nothing", async () => {
  const mirror = await mirrorOf(server, TABLES);
  mirror.start();
  await mirror.wait();
  for (const how of ["clean", "crash"] as const) {
    await mirror.db.ownerSql(WRITES);
    await mirror.wait();
    await mirror.db.ownerSql(WRITES);
    await server.halt(how);
    await server.resume();
    await mirror.db.ownerSql(WRITES);
    await mirror.expectEqual();
  }
  expect(copies(mirror)).toBe(1);
});

test("copies and streams over TLS, where each change arrives as a chunk of its own", async () => {
  const secured = await startPostgres();
  onTestFinished(() => secured.stop());
  const { uid, gid } = statSync(secured.dataFolder);
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lake -addext subjectAltName=IP:127.0.0.1";
  const files = ["-out", "server.crt", "-keyout", "server.key"];
  execFileSync("openssl", [...request.split(" "), ...files], { cwd: secured.dataFolder, uid, gid, stdio: "ignore" });
  const db = await secured.createDatabase();
  await db.sql("ALTER SYSTEM SET ssl = on");
  await db.sql(`SELECT pg_reload_conf(); ${TABLES}; INSERT INTO t SELECT generate_series(3, 20000)`);
  const source = `${db.url}?sslmode=verify-full&sslrootcert=${join(secured.dataFolder, "server.crt")}`;
  const mirror = await TestMirror.open(db, { source });
  onTestFinished(() => mirror.dispose());
  mirror.start();
  await mirror.expectEqual();
  await db.sql(WRITES);
  await mirror.expectEqual();
  const sessions =
    "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'lake'";
  expect(await db.sql(sessions)).toEqual([{ ssl: true }]);
});

test("copies and streams over a Unix socket, with a SCRAM password, from a database in LATIN1", async () => {
  const local = await startPostgres({ unix_socket_directories: "." });
  onTestFinished(() => local.stop());
  const db = await local.createDatabase("TEMPLATE template0 ENCODING LATIN1");
  writeFileSync(join(local.dataFolder, "pg_hba.conf"), "local all all scram-sha-256\nhost all all all trust\n");
  await db.sql(`ALTER ROLE postgres PASSWORD 'p@ss'; SELECT pg_reload_conf();
    CREATE TABLE "tàb" ("clé" text PRIMARY KEY, tags text[]); INSERT INTO "tàb" VALUES ('é', '{ÿ}')`);
  const source = `postgres://postgres:p%40ss@/${db.name}?host=${local.dataFolder}&port=${local.port}`;
  const mirror = await TestMirror.open(db, { source });
  onTestFinished(() => mirror.dispose());
  mirror.start();
  await mirror.expectEqual();
  await db.sql(`ALTER TABLE "tàb" RENAME tags TO "étiquettes";
    INSERT INTO "tàb" SELECT 'ñ' || n, '{ö}' FROM generate_series(1, 5000) n`);
  await mirror.expectEqual();
  expect(await db.sql("SELECT DISTINCT client_port FROM pg_stat_replication")).toEqual([{ client_port: -1 }]);
});
