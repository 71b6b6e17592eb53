import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { TestLake, until } from "../support/lake.js";
import { startMinio, type TestMinio } from "../support/minio.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { isSignedBy, Receiver, SECRET } from "./receiver.js";

// Each test starts the command line many times.
vi.setConfig({ testTimeout: 120_000 });

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

async function setUp(sql: string, webhook: object = {}, s3?: TestMinio) {
  const [db, receiver] = [await postgres.createDatabase(), await Receiver.start()];
  await db.sql(sql);
  const webhooks = { shop: { url: receiver.url, secret: SECRET, ...webhook } };
  const lake = new TestLake({ source: db.url, config: { webhooks }, s3 });
  onTestFinished(async () => {
    await lake.dispose();
    await db.drop();
  });
  const holds = async (table: string) =>
    expect
      .poll(() => receiver.replica(`public.${table}`), { timeout: 20_000 })
      .toEqual(await db.sql(`SELECT * FROM ${table} ORDER BY id`));
  const status = async () => JSON.parse(await lake.call("status", "--json"))._outputs["webhooks.shop"];
  return { db, receiver, lake, holds, status };
}

test("changes arrive signed, exact and whole, each after the schema change that it needs", async () => {
  const { db, receiver, lake, holds } = await setUp(
    `CREATE TABLE orders (id bigint PRIMARY KEY, amt numeric(38, 10), note text, at timestamptz, f float8, b bytea,
       tags int[], "__proto__" text);
     ALTER TABLE orders ALTER note SET STORAGE EXTERNAL;
     CREATE TABLE log (id int, line text); INSERT INTO log VALUES (1, 'a'), (1, 'a'), (2, 'b');
     CREATE TABLE jobs (id int PRIMARY KEY); INSERT INTO jobs VALUES (1)`,
    { tables: ["public.*", "!jobs"] },
  );
  await lake.start();
  await receiver.first("schema.created", ({ table }) => table === "public.orders");
  await db.sql(`INSERT INTO orders VALUES (9007199254740993, 1234567890123456789012345678.0123456789, repeat('x', 9000),
    '2024-02-29 12:00:00.000001+00', 'NaN', '\\x00ff', '{1,NULL}', 'a"b')`);
  const inserted = await receiver.first("row.inserted", ({ table }) => table === "public.orders");
  expect(inserted.text).toContain(
    `{"id":9007199254740993,"amt":"1234567890123456789012345678.0123456789","note":"${"x".repeat(9000)}",` +
      `"at":"2024-02-29T12:00:00.000001Z","f":"NaN","b":"AP8=","tags":[1,null],"__proto__":"a\\"b"}`,
  );
  const [lsn] = await db.sql("SELECT ($1::pg_lsn - '0/0')::text AS number", [inserted.data.position]);
  expect(String(inserted.data.version)).toBe(lsn!.number);

  await db.sql("ALTER TABLE orders RENAME amt TO amount; UPDATE orders SET amount = 1");
  const updated = await receiver.first("row.updated");
  expect(updated.data.rows).toMatchObject([{ amount: "1.0000000000", note: "x".repeat(9000) }]);
  await db.sql(
    "UPDATE orders SET id = 2; DELETE FROM log WHERE ctid = '(0,1)'; UPDATE log SET line = 'c' WHERE id = 2",
  );
  await receiver.first("row.inserted", ({ rows }) => rows[0].id === 2 && "note" in rows[0]);
  await holds("log");
  await db.sql("TRUNCATE orders");
  await receiver.first("row.reset", ({ cause }) => cause === "truncate");
  await db.sql("ALTER TABLE orders RENAME TO sales");
  await receiver.first("schema.changed", ({ table }) => table === "public.sales");

  const told = receiver.events.filter(({ data }) => data.table_id === inserted.data.table_id);
  expect(told.map(({ type }) => type).join(" ")).toBe(
    "schema.created row.inserted schema.changed row.updated row.deleted row.inserted row.reset schema.changed",
  );
  expect(told[2]!.data.changes).toEqual([{ kind: "rename_column", column: "amount", from: "amt", to: "amount" }]);
  expect(told[4]!.data.rows).toEqual([{ id: 9007199254740993n }]);
  expect(told[7]!.data.changes).toEqual([{ kind: "rename_table", from: "public.orders", to: "public.sales" }]);
  expect(receiver.of("public.jobs")).toEqual([]);
  expect(receiver.attempts.filter((event) => !isSignedBy(SECRET, event))).toEqual([]);
  await lake.stop();
});

test("a dead receiver holds up neither mirror nor slot, and gets everything in order after expiry and a kill", async () => {
  const { db, receiver, lake, holds, status } = await setUp(
    `CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n int);
     INSERT INTO a SELECT i, 0 FROM generate_series(1, 50) i; INSERT INTO b SELECT * FROM a`,
    { batch_rows: 7, events: "row.*" },
  );
  Object.assign(lake.config, { keep_snapshots: "0s", grace_period: "0s", restore_points: false });
  receiver.answer = () => (receiver.events.length < 3 ? 204 : 500);
  await lake.start();
  await lake.wait();
  for (let n = 1; n <= 6; n++) {
    await db.sql(`UPDATE ${"abba"[n % 4]} SET n = ${n} WHERE id % 3 = 1; DELETE FROM a WHERE id = ${n * 3}`);
    const [{ lsn }] = (await db.sql("SELECT pg_current_wal_lsn() AS lsn")) as [{ lsn: string }];
    const passed = `SELECT FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= $1`;
    await until("the slot to move", async () => (await db.sql(passed, [lsn])).length);
  }
  const failing = await status();
  expect(failing).toMatchObject({ state: "failing", lastError: `http://127.0.0.1:${receiver.port} answered 500.` });
  expect(failing.backlogCommits).toBeGreaterThanOrEqual(8);
  const check = await lake.attempt("status", "--check");
  expect(check).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/webhooks.shop: failing.*backlog +\d+ commits/s),
  });
  await lake.kill();
  await lake.call("maintain");

  const refused = receiver.attempts.at(-1)!;
  receiver.answer = () => 200;
  await lake.start();
  await holds("a");
  await holds("b");
  expect(receiver.events[3]).toMatchObject({ id: refused.id, text: refused.text });
  const versions = receiver.events.map(({ data }) => data.version);
  expect(versions).toEqual(versions.toSorted((x, y) => x - y));
  const updates = receiver.events.filter(({ type }) => type === "row.updated").map(({ data }) => data.rows[0].n);
  expect([...new Set(updates)]).toEqual([1, 2, 3, 4, 5, 6]);
  expect(Math.max(...receiver.events.map(({ data }) => data.rows.length))).toBe(7);
  await expect.poll(status, { timeout: 20_000 }).toMatchObject({ healthy: true, backlogCommits: 0, lastError: null });
  for (const text of [lake.log(), check.stdout]) expect(text).not.toMatch(/path-secret|whsec_|words of the receiver/);
});

test("lake sync delivers before it exits: a swap sends what differs, a new key all, and a purge its gap", async () => {
  const { db, receiver, lake, status } = await setUp(
    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 20) i",
  );
  const sync = async (sql: string) => {
    await db.sql(sql);
    const before = receiver.events.length;
    await lake.call("sync");
    return receiver.events
      .slice(before)
      .map(({ type, data }) => [type, data.cause, data.rows?.length].join(" ").trim());
  };
  expect(await sync("SELECT 1")).toEqual(["schema.created", "row.inserted copy 20"]);
  expect(await sync("ALTER TABLE t ALTER n TYPE bigint USING CASE WHEN id < 3 THEN -n ELSE n END")).toEqual([
    "schema.changed",
    "row.updated copy 2",
  ]);
  expect(await sync("ALTER TABLE t ALTER n TYPE int, ALTER id TYPE text USING id * 2")).toEqual([
    "schema.changed",
    "row.reset schema",
    "row.inserted schema 20",
  ]);
  expect(receiver.replica("public.t").map(({ id }) => id)).toEqual(
    Array.from({ length: 20 }, (_, i) => `${2 * i + 2}`),
  );

  receiver.answer = () => 503;
  await expect(sync("INSERT INTO t VALUES ('erase me', 0)")).rejects.toThrow(/exited 1.*webhooks.shop: .*503/s);
  await lake.call("purge", "t", "--where", "n = 0", "--yes");
  receiver.answer = () => 204;
  expect(await sync("UPDATE t SET n = 7 WHERE id = '2'")).toEqual(["delivery.gap", "row.updated  1"]);
  expect(receiver.events.map(({ text }) => text).join()).not.toContain("erase me");
  expect((await status()).warnings).toEqual([expect.stringMatching(/public.t expired or were purged undelivered/)]);
});

test.each(["a reload", "a start"])(
  "what waits from before a new exclude or mask goes without its values, after %s",
  async (how) => {
    const minio = how === "a start" ? await startMinio() : undefined;
    onTestFinished(() => minio?.stop());
    const { db, receiver, lake } = await setUp(
      "CREATE TABLE t (id int PRIMARY KEY, phone text, email text, n int); CREATE TABLE k (id text PRIMARY KEY)",
      {},
      minio,
    );
    receiver.answer = ({ type }) => (type.startsWith("row.") ? 503 : 204);
    await lake.start();
    await lake.wait();
    await db.sql("INSERT INTO t VALUES (1, 'own-phone', 'own-email', 0)");
    await until("a refusal", () => receiver.attempts.some(({ text }) => text.includes("own-phone")));
    await db.sql("UPDATE t SET n = 1; INSERT INTO k VALUES ('own-key')");
    await lake.wait();

    if (how === "a start") await lake.stop();
    lake.mirror.mask_key = "a key that is long enough for these tests";
    lake.mirror.tables = [
      { from: "public.t", exclude: ["phone"], mask: { email: "redact" } },
      { from: "public.k", mask: { id: "hash" } },
    ];
    if (how === "a reload") await lake.reload();
    const before = receiver.attempts.length;
    receiver.answer = () => 204;
    if (how === "a start") await lake.start();
    await expect
      .poll(() => [receiver.replica("public.t"), receiver.replica("public.k")], { timeout: 30_000 })
      .toEqual([[{ id: 1, email: "[redacted]", n: 1 }], [{ id: expect.stringMatching(/^[0-9a-f]{64}$/) }]]);
    expect((await receiver.first("row.updated")).data.rows).toEqual([{ id: 1, n: 1 }]);
    expect(receiver.attempts.slice(before).filter(({ text }) => text.includes("own-"))).toEqual([]);
  },
);

test("a mirror's trouble is told once, and so is its end", async () => {
  const { db, receiver, lake } = await setUp("CREATE TABLE t (id int PRIMARY KEY)", { events: ["mirror.*"] });
  await lake.call("sql", "CREATE TABLE t (id INT)");
  await lake.start();
  const { data } = await receiver.first("mirror.unhealthy");
  expect(data).toEqual({ mirror: "app", problems: [expect.stringMatching(/^public.t: The lake already has/)] });
  await db.sql("DROP TABLE t");
  await receiver.first("mirror.healthy");
  await lake.stop();

  lake.mirror.source = `${db.url}_missing`;
  expect((await lake.attempt("sync")).code).not.toBe(0);
  expect(receiver.events.map(({ type }) => type)).toEqual(["mirror.unhealthy", "mirror.healthy", "mirror.unhealthy"]);
});
