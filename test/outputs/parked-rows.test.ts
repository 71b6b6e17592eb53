import fc from "fast-check";
import { expect, test } from "vitest";
import { outputStatuses } from "../../src/lake/index.js";
import { Receiver, SECRET } from "./receiver.js";
import { lakeWith } from "./running.js";

/** Its receiver answers 413 to any request that holds the word "huge". */
async function setUp(webhook: object = {}) {
  const receiver = await Receiver.start();
  receiver.answer = ({ text }) => (text.includes("huge") ? 413 : 204);
  const running = await lakeWith({ webhooks: { w: { url: receiver.url, secret: SECRET, ...webhook } } });
  await running.flush();
  return { ...running, receiver, status: async () => (await outputStatuses(running.lake))[0]! };
}

const TABLE = "CREATE TABLE t (id VARCHAR PRIMARY KEY, body VARCHAR)";

test("a refused row is named and parked alone, and arrives once the receiver takes it", async () => {
  const { receiver, sql, flush, status, maintain, lake, logged } = await setUp();
  await sql(`${TABLE}; INSERT INTO t SELECT 'key' || i, if(i = 13, 'huge', 'small') FROM range(40) AS r (i)`);
  await sql("CREATE TABLE u (id INT); INSERT INTO u VALUES (1); DELETE FROM t WHERE id = 'key0'");
  await expect(flush()).rejects.toThrow(/public.t: The row id=key13 is parked: .* answered 413/);
  expect([receiver.replica("public.t").length, receiver.replica("public.u")]).toEqual([38, [{ id: 1 }]]);
  expect(await status()).toMatchObject({ healthy: false, parkedRows: 1, backlogCommits: 0 });
  expect(JSON.stringify([await lake.catalog.listState(""), logged])).not.toContain("key13");

  await sql("ALTER TABLE t RENAME COLUMN body TO text");
  await maintain("public.t");
  receiver.answer = () => 204;
  await flush();
  expect(receiver.events.at(-1)).toMatchObject({
    type: "row.inserted",
    data: { rows: [{ id: "key13", text: "huge" }] },
  });
  expect(await status()).toMatchObject({ healthy: true, parkedRows: 0, warnings: [] });
});

test("a parked row whose snapshot has expired is told as a gap, and later changes are not", async () => {
  const { receiver, sql, flush, lake } = await setUp();
  await sql(`${TABLE}; INSERT INTO t VALUES ('1', 'huge')`);
  await sql("INSERT INTO t VALUES ('2', 'small')");
  await expect(flush()).rejects.toThrow("parked");
  await sql("INSERT INTO t VALUES ('3', 'small')");
  const { name, metadata } = (await lake.catalog.findTable({ namespace: ["public"], name: "t" }))!;
  const ids = [metadata.snapshots[0]!["snapshot-id"]];
  await lake.catalog.commitTable(name, [], [{ action: "remove-snapshots", "snapshot-ids": ids }]);
  await flush();
  expect(receiver.events.slice(-2)).toMatchObject([
    { type: "delivery.gap", data: { after_version: 0 } },
    { data: { rows: [{ id: "3" }] } },
  ]);
});

test.each([
  ["with a key", " PRIMARY KEY"],
  ["without a key", ""],
])("in a table %s, every event fits what came before, and the receiver ends equal", async (_, key) => {
  const { receiver, sql, flush, status } = await setUp();
  await sql(`CREATE TABLE t (id INT${key}, body VARCHAR); INSERT INTO t VALUES (0, 'huge'), (1, 'small')`);
  const change = fc.tuple(fc.nat(2), fc.constantFrom("small", "huge", "huger", "delete"));
  const present = new Set([0, 1]);
  for (const [id, body] of fc.sample(change, { seed: 12, numRuns: 20 })) {
    if (body === "delete") await sql(`DELETE FROM t WHERE id = ${id}`);
    else if (present.has(id)) await sql(`UPDATE t SET body = '${body}' WHERE id = ${id}`);
    else await sql(`INSERT INTO t VALUES (${id}, '${body}')`);
    present[body === "delete" ? "delete" : "add"](id);
  }
  await sql("UPDATE t SET body = 'last'");
  await flush();
  expect(receiver.attempts.filter(({ text }) => text.includes("huge")).length).toBeGreaterThan(5);
  expect(receiver.replica("public.t")).toEqual([...present].sort().map((id) => ({ id, body: "last" })));
  expect(await status()).toMatchObject({ healthy: true, parkedRows: 0 });
});
