import { expect, test } from "vitest";
import { silentLog } from "../../src/base/index.js";
import type { Call } from "../../src/rest-api/http/route.js";
import { mergeReaders, ReaderLog } from "../../src/rest-api/reader-log.js";
import { createTable, serve } from "../rest-api/served.js";

const callBy = (client: string) =>
  ({ caller: { name: "anyone" }, headers: { "user-agent": client }, address: "::1" }) as Call;

async function twoTables() {
  const { api, catalog } = await serve();
  for (const name of ["orders", "doomed"]) await createTable(api, "shop", name);
  const load = (name: string) => catalog.loadTable({ namespace: ["shop"], name });
  return { catalog, load, newLog: () => new ReaderLog(catalog, silentLog) };
}

test("a crowd of readers takes bounded room, loses no load, and hides no reader of another version", async () => {
  const { load, newLog } = await twoTables();
  const [log, plain] = [newLog(), await load("orders")];
  log.note(await load("orders_v1"), callBy("monthly report"));
  for (let i = 0; i < 15_000; i++) log.note(plain, callBy(`${i} ${"x".repeat(500)}`));
  await log.close();
  const readers = await newLog().readersOf(plain.stored.uuid);
  expect(JSON.stringify(readers).length).toBeLessThan(8000);
  expect(readers.reduce((sum, { loads }) => sum + loads, 0)).toBe(15_001);
  expect(readers.filter(({ suffix }) => suffix === "_v1")).toMatchObject([{ client: "monthly report" }]);
});

test("servers that share a catalog add up their counts, and forget dropped tables", async () => {
  const { catalog, load, newLog } = await twoTables();
  const [orders, doomed] = [await load("orders"), await load("doomed")];
  const logs = [newLog(), newLog()];
  for (const log of logs) for (const table of [orders, doomed]) log.note(table, callBy("a"));
  await Promise.all(logs.map((log) => log.close()));
  expect(await newLog().readersOf(doomed.stored.uuid)).toMatchObject([{ loads: 2 }]);

  await catalog.dropTable(doomed.name);
  const later = newLog();
  later.note(orders, callBy("a"));
  await later.close();
  expect((await catalog.listState("readers/")).map(({ key }) => key)).toEqual([`readers/${orders.stored.uuid}`]);
});

test("a later release's format is refused and left as it is, while other tables' readers are saved", async () => {
  const { catalog, load, newLog } = await twoTables();
  const [orders, other] = [await load("orders"), await load("doomed")];
  const row = { key: `readers/${orders.stored.uuid}`, value: '{"format":2}' };
  await catalog.commit({ author: "client", state: [row] });
  const log = newLog();
  for (const table of [orders, other]) log.note(table, callBy("a"));
  await log.close();
  await expect(log.readersOf(orders.stored.uuid)).rejects.toThrow(/later release/);
  expect(await catalog.readState(row.key)).toBe(row.value);
  expect(await newLog().readersOf(other.stored.uuid)).toHaveLength(1);
});

test("a reader is forgotten after 90 days", () => {
  const at = (days: number) => {
    const timeMs = days * 86_400_000;
    return {
      suffix: "",
      caller: `day ${days}`,
      client: "",
      address: "",
      loads: 1,
      firstAtMs: timeMs,
      lastAtMs: timeMs,
    };
  };
  expect(mergeReaders([at(9), at(11)], at(100).lastAtMs)).toEqual([at(11)]);
});
