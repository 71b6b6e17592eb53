import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { LakeError, sleep } from "../../src/base/index.js";
import { currentSchema, schemaUpdates } from "../../src/format/index.js";
import { until } from "../support/lake.js";
import { mirrorOf, type TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { intercepted } from "./seams.js";

const TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 100) g";

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());

/** Commits a change, and expects the lag to be at least its age for as long as the lake lacks it. */
async function expectLagToCover(mirror: TestMirror, change: string) {
  await mirror.db.sql(change);
  const committedAtMs = Date.now();
  await sleep(1200);
  const ageMs = Date.now() - committedAtMs;
  const { lagSeconds } = await mirror.status();
  expect(lagSeconds).toBeDefined();
  if (lagSeconds < ageMs / 1000) await mirror.expectEqualNow();
}

test.each([true, false])("the lag counts what a frozen WAL sender has not sent (trigger: %s)", async (trigger) => {
  const mirror = await mirrorOf(server, TABLE, { trigger });
  mirror.start();
  await mirror.wait();
  expect((await mirror.status()).lagSeconds).toEqual(expect.any(Number));
  const [{ pid }] = await mirror.db.sql(
    "SELECT active_pid AS pid FROM pg_replication_slots WHERE database = current_database()",
  );
  process.kill(pid, "SIGSTOP");
  try {
    await expectLagToCover(mirror, "UPDATE t SET n = 1");
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await mirror.expectEqual();
  // Without the trigger that takes until the next reconciliation, which a busy machine puts off.
  if (trigger) await until("no lag", async () => (await mirror.status()).lagSeconds === 0);
});

test("the lag counts a change that the stream cannot tell of", async () => {
  const mirror = await mirrorOf(server, TABLE, { trigger: false, mirror: { commit_interval: "1h" } });
  mirror.start();
  await mirror.wait();
  await expectLagToCover(mirror, "ALTER TABLE t ALTER n TYPE int USING n + 1");
});

test("the lag is unknown during a first copy, and counts a table's wait for a later one", async () => {
  const mirror = await mirrorOf(server, TABLE);
  const blocker = await mirror.db.connect();
  const copying = () =>
    until("the copy", async () => (await mirror.status()).tables.some(({ state }) => state === "copying"));
  mirror.start();
  await mirror.wait();
  // A copy waits for the transactions that have written to its table.
  await blocker.query("BEGIN; INSERT INTO t VALUES (0, 0)");
  await mirror.resync();
  await copying();
  await expectLagToCover(mirror, "UPDATE t SET n = 1");
  await blocker.query("COMMIT");
  await mirror.expectEqual();

  await mirror.stop();
  await mirror.db.sql("CREATE TABLE later (id int PRIMARY KEY)");
  await blocker.query("BEGIN; INSERT INTO later VALUES (1)");
  mirror.start();
  await copying();
  expect(await mirror.status()).toMatchObject({
    lagSeconds: undefined,
    tables: [{ lagSeconds: undefined }, { lagSeconds: expect.any(Number) }],
  });
  await blocker.query("COMMIT");
  await mirror.expectEqual();
});

test("a slot that waits for an open transaction is unhealthy, names it, and has no lag", async () => {
  const mirror = await mirrorOf(server, TABLE);
  const blocker = await mirror.db.connect();
  await blocker.query("BEGIN; SELECT txid_current()");
  mirror.start();
  await until("the wait to show", async () =>
    (await mirror.status()).problems.some(({ fix }) => fix?.includes(`${blocker.processID}`)),
  );
  expect(await mirror.status()).toMatchObject({ healthy: false, lagSeconds: undefined });
  await blocker.query("COMMIT");
  await mirror.expectEqual();
  expect((await mirror.status()).problems).toEqual([]);
});

test.each([
  ["a commit", "UPDATE t SET n = 1", "unavailable"],
  ["a copy", "ALTER TABLE t ALTER n TYPE int USING n + 1", "unavailable"],
  ["a table", "ALTER TABLE t ALTER n TYPE int USING n + 1", "refused"],
] as const)("a fault of %s ends with a commit, and not with a retry", async (_, change, kind) => {
  const mirror = await mirrorOf(server, TABLE);
  let [isDown, failures] = [false, 0];
  const catalog = intercepted(mirror.context.catalog, async (method, call, [commit]) => {
    if (!isDown || !["commit", "prepare"].includes(method) || !commit.tables?.some(({ name }) => name.name === "t"))
      return call();
    failures++;
    throw new LakeError(kind, "The warehouse is away.");
  });
  mirror.start({ catalog });
  await mirror.wait();
  isDown = true;
  await mirror.db.sql(change);
  const asking = new AbortController();
  const asks = (async () => {
    while (!asking.signal.aborted) await mirror.wait(500).catch(() => undefined);
  })();
  onTestFinished(() => asking.abort());
  await until("the fault to show", async () => !(await mirror.status()).healthy);
  for (const first = failures; failures < first + 3; await sleep(20))
    expect((await mirror.status()).problems).toMatchObject([{ cause: "The warehouse is away." }]);
  isDown = false;
  asking.abort();
  await asks;
  await mirror.expectEqual();
  expect(await mirror.status()).toMatchObject({ healthy: true, lastError: undefined });
});

test("a held table is unhealthy until its version is adopted", async () => {
  const mirror = await mirrorOf(server, TABLE, { config: { on_breaking: "block" } });
  mirror.start();
  await mirror.wait();
  await mirror.db.sql("ALTER TABLE t RENAME n TO m");
  await mirror.wait();
  const { problems, tables } = await mirror.status();
  expect([problems, tables]).toMatchObject([
    [{ table: "public.t", cause: expect.stringContaining("version 1") }],
    [{ state: "held" }],
  ]);
  await mirror.cli.call("alter", /"(.*)"/.exec(problems[0].fix)[1]);
  expect((await mirror.status()).healthy).toBe(true);
});

test("the lag is unknown while a held table's rows wait", async () => {
  const mirror = await mirrorOf(server, TABLE, { config: { on_breaking: "block" } });
  await mirror.sync();
  // A cast back keeps an old version's rows live. The first release had none, and left such tables frozen.
  const [{ catalog }, table] = [mirror.lake, await mirror.findTable("t")];
  const { fields } = currentSchema(table.metadata);
  const retyped = { type: "struct", fields: [fields[0], { ...fields[1], id: 9, type: "string" }] };
  const change = {
    name: table.name,
    requirements: [],
    updates: schemaUpdates(retyped),
    successors: [{ from: fields[1].id, to: 9 }],
  };
  await catalog.commit({ author: "mirror", tables: [change] });
  expect(await mirror.status()).toMatchObject({
    lagSeconds: undefined,
    tables: [{ state: "held", reason: expect.stringContaining("its rows wait"), lagSeconds: undefined }],
  });
});
