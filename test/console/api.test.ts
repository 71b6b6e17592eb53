import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { until } from "../support/lake.js";
import { startMinio } from "../support/minio.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";
import { consoleLake, refused } from "./console-lake.js";

let postgres: TestPostgres;
let source: TestDatabase;
let api: ReturnType<typeof consoleLake>;

const mirror = async () => (await api.reader.get("mirrors")).body.mirrors[0];

beforeAll(async () => {
  postgres = await startPostgres();
  source = await postgres.createDatabase();
  await source.sql(`
    CREATE SCHEMA sales;
    CREATE TABLE sales.orders (id int PRIMARY KEY, amt int, note text);
    CREATE TABLE salaries (id int PRIMARY KEY, pay numeric(8, 2));
    INSERT INTO sales.orders VALUES (1, 1, 'a'), (2, 2, 'b');
    INSERT INTO salaries VALUES (1, 'NaN')`);
  api = consoleLake(
    {},
    { source: source.url, mirror: { tables: ["*.*", { from: "public.salaries", types: { pay: "decimal(8, 2)" } }] } },
  );
  await api.lake.start();
  await api.lake.wait();
});
afterAll(async () => {
  await api.lake.dispose();
  await postgres.stop();
});

test("the page needs no token and has a strict policy, while its API needs one and refuses other sites", async () => {
  const { lake, admin, as } = api;
  expect(lake.log()).toContain(`The console is at ${lake.uri}/`);
  const page = await fetch(lake.uri);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect(page.headers.get("content-security-policy")).not.toMatch(/unsafe|\*|http/);
  for (const [, file] of (await page.text()).matchAll(/(?:src|href)="(.*?)"/g))
    expect((await fetch(`${lake.uri}/${file}`)).status).toBe(200);
  for (const path of ["session", "tables", "mirrors"]) expect((await as("wrong").get(path)).status).toBe(401);
  for (const path of ["sql", "mirrors/app/pause"]) {
    const reply = await admin.post(path, { sql: "SELECT 1" }, { headers: { origin: "http://example.com" } });
    expect(reply).toMatchObject(refused(403, /pages of http:..example.com/));
  }
});

test("a caller held to a namespace learns nothing of the others, of mirrors or of rejects", async () => {
  const { sales, reader } = api;
  expect((await sales.get("session")).body).not.toHaveProperty("role");
  expect((await sales.get("tables")).body).toMatchObject({ tables: [{ name: "orders" }], views: [] });
  const { uuid } = await reader.table("salaries");
  for (const path of [`tables/${uuid}`, `tables/${uuid}/readers`]) expect((await sales.get(path)).status).toBe(404);
  for (const path of ["mirrors", "mirrors/app/activity"]) expect((await sales.get(path)).status).toBe(403);
  expect((await sales.post("mirrors/app/pause")).status).toBe(403);
  expect((await sales.sql("FROM _lake.rejects")).status).toBe(404);
  expect((await reader.sql('SELECT "value" FROM _lake.rejects')).body.rows).toEqual([["NaN"]]);
});

test("a table tells each column's life, and a branch's widening is no part of it", async () => {
  const { lake, admin } = api;
  await admin.apply("CALL system.create_branch('orders', 'wide'); ALTER TABLE \"orders@wide\" ALTER id TYPE BIGINT");
  await admin.apply("INSERT INTO \"orders@wide\" VALUES (9, 9, 'z')");
  for (const change of ["RENAME amt TO amount", "ALTER amount TYPE bigint", "DROP note, ADD day date"])
    await source.sql(`ALTER TABLE sales.orders ${change}`);
  await source.sql("DELETE FROM sales.orders WHERE id = 2");
  await lake.wait();
  await admin.apply("CREATE TABLE sales.orders_v2 (a INT)");
  const table = await admin.table("orders");
  expect(table.lives.map((life) => life.map((stage) => stage && `${stage.name} ${stage.types}`))).toEqual([
    ["id int", "id int", "id int"],
    ["amt int", "amount int,long", "amount long"],
    ["note string", "note string", null],
    [null, null, "day date"],
  ]);
  expect(table.versions.map(({ isShadowed }) => isShadowed)).toEqual([false, true, false]);
  expect(table).toMatchObject({ rows: 1, mirror: "app", refs: [{ name: "main" }, { name: "wide" }] });
  const { rows } = (await admin.sql("SELECT snapshot_id FROM sales.orders.snapshots")).body;
  expect(table.snapshots.map(({ id }) => id).sort()).toEqual(rows.flat().sort());
});

test("a held table shows the columns that its plain name serves", async () => {
  const { lake, admin } = api;
  await admin.apply("ALTER TABLE salaries SET TBLPROPERTIES ('lake.on-breaking' = 'block')");
  await source.sql("ALTER TABLE salaries RENAME pay TO wage");
  await lake.wait();
  expect(await admin.table("salaries")).toMatchObject({ heldAt: 1, columns: [{ name: "id" }, { name: "pay" }] });
});

test("SQL reaches a warehouse on S3 through a catalog in Postgres", async () => {
  const [s3, catalog] = await Promise.all([startMinio(), postgres.createDatabase()]);
  const { lake, admin, sales } = consoleLake({}, { s3, config: { catalog: catalog.url } });
  onTestFinished(() => lake.dispose().then(() => s3.stop()));
  await lake.start("serve");
  await admin.apply("CREATE TABLE sales.orders AS SELECT 1 AS id; CREATE TABLE hr.salaries AS SELECT 2 AS id");
  expect((await admin.sql("FROM salaries")).body.rows).toEqual([["2"]]);
  expect((await sales.sql("FROM orders")).body.rows).toEqual([["1"]]);
  const cached = `FROM orders, read_parquet('${lake.folder}/.lake/sql/files/*/*')`;
  expect(await sales.sql(cached)).toMatchObject(refused(403, /tables only/));
});

test("a mirror's activity counts each change once, and only an admin pauses, resumes and resyncs it", async () => {
  const { lake, admin, writer, reader } = api;
  const changes = async () =>
    (await reader.get("mirrors/app/activity?span=15m")).body.buckets.reduce((sum, each) => sum + each.changes, 0);
  const before = await changes();
  await source.sql("INSERT INTO sales.orders SELECT generate_series(10, 49)");
  await lake.wait();
  expect(await changes()).toBe(before + 40);
  expect(await reader.get("mirrors/app/activity?span=1y")).toMatchObject(refused(400, /span/));

  expect((await writer.post("mirrors/app/pause")).status).toBe(403);
  expect((await admin.post("mirrors/nope/pause")).status).toBe(404);
  expect((await admin.post("mirrors/app/pause")).status).toBe(204);
  expect(await mirror()).toMatchObject({ state: "paused", slotBytes: expect.any(Number) });
  await admin.post("mirrors/app/resume");
  expect(await admin.post("mirrors/app/resync", { tables: ["sales.order"] })).toMatchObject(
    refused(404, /sales.orders/),
  );
  const { snapshotCount } = await admin.table("salaries");
  expect((await admin.post("mirrors/app/resync", { tables: ["public.salaries"] })).status).toBe(204);
  await lake.wait();
  expect((await admin.table("salaries")).snapshotCount).toBeGreaterThan(snapshotCount);
  await until("the mirror to stream", async () => (await mirror()).state === "streaming");
  expect(await changes()).toBe(before + 40);
});

test("who reads which version outlasts a restart, and a server that runs no mirror does not start a copy", async () => {
  const { lake, admin, reader } = api;
  const load = (name: string) =>
    reader.get(`/v1/namespaces/sales/tables/${name}`, { headers: { "user-agent": "PyIceberg/0.12.0" } });
  for (const name of ["orders", "orders_v1", "orders_v1", "orders_v9"]) await load(name);
  await lake.stop();
  await lake.start("serve");
  await load("orders_v1");
  const path = `tables/${(await admin.table("orders")).uuid}/readers`;
  expect((await admin.get(path)).body.readers).toMatchObject([
    { suffix: "_v1", loads: 3, caller: "token reader", client: "PyIceberg/0.12.0", address: "127.0.0.1" },
    { suffix: "", loads: 1 },
  ]);
  expect((await reader.get(path)).status).toBe(403);
  expect(await admin.post("mirrors/app/resync")).toMatchObject(refused(409, /No process is running/));
});
