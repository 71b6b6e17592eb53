import { expect, test } from "vitest";
import { sleep } from "../../src/base/index.js";
import { outputStatuses, resumeOutput } from "../../src/lake/index.js";
import { until } from "../support/lake.js";
import { Receiver, SECRET } from "./receiver.js";
import { lakeWith } from "./running.js";

async function setUp(webhook: object = {}) {
  const receiver = await Receiver.start();
  const running = await lakeWith({ webhooks: { w: { url: receiver.url, secret: SECRET, ...webhook } } });
  await running.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)");
  const types = () => receiver.events.map(({ type }) => type);
  const table = async () => (await running.lake.catalog.findTable({ namespace: ["public"], name: "t" }))!;
  const status = async () => (await outputStatuses(running.lake))[0]!;
  return { ...running, receiver, types, table, status };
}

const rows = (...pairs: [number, number][]) => pairs.map(([id, n]) => ({ id, n }));

test("a webhook starts from the lake as it is, and is told all of a table that comes and goes later", async () => {
  const { receiver, sql, flush, types, maintain } = await setUp();
  await flush();
  await sql("CREATE TABLE u (id INT); INSERT INTO u VALUES (1); INSERT INTO u VALUES (2); DELETE FROM u WHERE id = 1");
  await maintain("public.u");
  await flush();
  await sql("DROP TABLE u");
  await flush();
  expect(types()).toEqual(["schema.created", "row.inserted", "row.inserted", "row.deleted", "schema.dropped"]);
  expect(receiver.of("public.t")).toEqual([]);
});

test("the first rows that a webhook gets lack a column that was dropped after they were written", async () => {
  const { receiver, sql, flush, types } = await setUp({ initial_rows: "all" });
  await sql("ALTER TABLE t DROP COLUMN n");
  await flush();
  expect(types()).toEqual(["schema.created", "row.inserted"]);
  expect(receiver.replica("public.t")).toEqual([{ id: 1 }, { id: 2 }, { id: 3 }]);
});

test("changes whose snapshots between were expired arrive as one net change", async () => {
  const { receiver, sql, flush, types, table, lake } = await setUp({ initial_rows: "all" });
  await flush();
  await sql("INSERT INTO t VALUES (4, 0); UPDATE t SET n = 1; DELETE FROM t WHERE id IN (2, 4)");
  await sql("UPDATE t SET n = 0 WHERE id = 3");
  const { name, metadata } = await table();
  const ids = metadata.snapshots.slice(1, -1).map((snapshot) => snapshot["snapshot-id"]);
  await lake.catalog.commitTable(name, [], [{ action: "remove-snapshots", "snapshot-ids": ids }]);
  await flush();
  expect(types()).toEqual(["schema.created", "row.inserted", "row.deleted", "row.updated"]);
  expect(receiver.events[3]!.data.rows).toEqual(rows([1, 1]));
  expect(receiver.replica("public.t")).toEqual(rows([1, 1], [3, 0]));
});

test("past its retention a change may expire, and the receiver is told so and given all rows again", async () => {
  const { receiver, sql, flush, types, maintain, status, table } = await setUp({
    initial_rows: "all",
    retention: "1s",
  });
  await flush();
  await sql("DELETE FROM t WHERE id = 1; UPDATE t SET n = 5 WHERE id = 2");
  await sleep(1100);
  expect(await status()).toMatchObject({ healthy: false, backlogCommits: 2 });
  await maintain("public.t");
  expect((await table()).metadata.snapshots).toHaveLength(1);
  await flush();
  expect(types().slice(2)).toEqual(["delivery.gap", "row.reset", "row.inserted"]);
  expect(receiver.replica("public.t")).toEqual(rows([2, 5], [3, 0]));
  expect(await status()).toMatchObject({ healthy: true, warnings: [expect.stringContaining("the receiver was told")] });
});

test("what has been delivered is no longer kept from expiry", async () => {
  const { sql, flush, maintain, table } = await setUp();
  await flush();
  await sql("UPDATE t SET n = 1; UPDATE t SET n = 2");
  await maintain("public.t");
  expect((await table()).metadata.snapshots).toHaveLength(3);
  await flush();
  await maintain("public.t");
  expect((await table()).metadata.snapshots).toHaveLength(1);
});

test("large rows make small requests, which share a connection", async () => {
  const { receiver, sql, flush } = await setUp();
  await flush();
  await sql("CREATE TABLE big AS SELECT i::INT AS id, repeat('é', 400000) AS body FROM range(7) AS r (i)");
  await flush();
  expect(receiver.events.flatMap(({ data }) => data.rows?.length ?? [])).toEqual([3, 3, 1]);
  expect(receiver.connections).toBeLessThan(receiver.events.length);
});

test("a redirect is a failure, and a receiver that asks for a long pause is left alone", async () => {
  const { receiver, flush, status } = await setUp({ initial_rows: "all" });
  const elsewhere = await Receiver.start();
  receiver.answer = (_, response) => {
    response.setHeader("location", elsewhere.url).setHeader("retry-after", "120");
    return 307;
  };
  await expect(flush()).rejects.toThrow(/webhooks.w: .* answered 307/);
  expect([receiver.attempts.length, elsewhere.connections]).toEqual([1, 0]);
  expect((await status()).lastError).toMatch(/answered 307.\nLake follows no redirect/);
});

test("a receiver that never answers holds up no other, and two processes do not both deliver", async () => {
  const [silent, receiver] = [await Receiver.start(), await Receiver.start()];
  silent.answer = () => undefined;
  const webhooks = { a: { url: silent.url, secret: SECRET }, b: { url: receiver.url, secret: SECRET } };
  const { sql, deliver } = await lakeWith({ webhooks });
  await deliver();
  await deliver();
  await sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)");
  await until("the first request", () => silent.attempts.length);
  await sql("INSERT INTO t VALUES (2)");
  await receiver.first("row.inserted", ({ rows }) => rows[0].id === 2);
  expect(receiver.attempts.map(({ type }) => type)).toEqual(["schema.created", "row.inserted", "row.inserted"]);
});

test("status names a pattern that matches nothing, and a server that is no search engine", async () => {
  const receiver = await Receiver.start();
  const { lake, flush } = await lakeWith({
    search: { url: `http://me:hunter2@127.0.0.1:${receiver.port}`, tables: "ordrs" },
  });
  await expect(flush()).rejects.toThrow(/search: .*not with JSON/);
  const [status] = await outputStatuses(lake);
  expect(status).toMatchObject({ healthy: false, warnings: ["No table of the lake matches ordrs."] });
  expect(status!.lastError).toMatch(/not with JSON.\nCheck that search.url names OpenSearch/);
  expect(JSON.stringify(status)).not.toContain("hunter2");
});

test("a fault lasts through retries and restarts, and ends with a delivery", async () => {
  const { receiver, deliver, flush, status } = await setUp({ initial_rows: "all" });
  receiver.answer = (_, response) => response.setHeader("retry-after", "120") && 503;
  await expect(flush()).rejects.toThrow("answered 503");
  let answer = () => {};
  receiver.answer = (_, response) => {
    answer = () => void response.writeHead(204).end();
    receiver.answer = () => 204;
    return undefined;
  };
  await deliver();
  await until("a retry", () => receiver.attempts.length === 2);
  expect(await status()).toMatchObject({ healthy: false, problems: [{ cause: expect.stringContaining("503") }] });
  answer();
  await until("good health", async () => (await status()).healthy);
  await flush();
  expect(receiver.replica("public.t")).toHaveLength(3);
});

test("changes that no process delivers are a problem", async () => {
  const { sql, flush, status } = await setUp();
  await flush();
  expect(await status()).toMatchObject({ healthy: true, problems: [] });
  await sql("DELETE FROM t");
  expect(await status()).toMatchObject({ healthy: false, problems: [{ fix: expect.stringContaining("lake sync") }] });
});

test("after 410 Gone nothing is sent until the webhook is resumed, and then its backlog", async () => {
  const { receiver, sql, flush, status, lake } = await setUp({ initial_rows: "all" });
  receiver.answer = () => 410;
  await expect(flush()).rejects.toThrow(/410 Gone.*lake resume webhooks.w/s);
  receiver.answer = () => 204;
  await sql("DELETE FROM t WHERE id = 1");
  await expect(flush()).rejects.toThrow("410 Gone");
  expect([receiver.attempts.length, await status()]).toMatchObject([1, { state: "disabled", healthy: false }]);
  expect(await resumeOutput(lake, "webhooks.w")).toBe(true);
  await flush();
  expect([receiver.replica("public.t"), await status()]).toMatchObject([rows([2, 0], [3, 0]), { healthy: true }]);
});
