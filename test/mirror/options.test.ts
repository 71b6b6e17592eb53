import { createHmac } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { explain } from "../../src/base/index.js";
import { valuesOf } from "../../src/columns/index.js";
import { currentSchema, defaultSpec } from "../../src/format/index.js";
import { openParquet } from "../../src/parquet/index.js";
import { until } from "../support/lake.js";
import { mirrorOf, type TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server.stop());

const NOISE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i)";
const hashOf = (text, key = "k") => createHmac("sha256", key).update(text).digest("hex");
const byId = async (mirror, table) => (await mirror.rows(table)).sort((a, b) => a.id - b.id);
const pathsIn = (mirror) =>
  readdirSync(mirror.cli.folder, { recursive: true }).map((path) => join(mirror.cli.folder, String(path)));

function contentOf(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch {
    // A folder, or a file that the running mirror has removed since.
    return Buffer.alloc(0);
  }
}

/** The files of the lake's folder that hold the text, as it is or in a string column of a Parquet file. */
async function filesHolding(mirror: TestMirror, text: string): Promise<string[]> {
  const found: string[] = [];
  for (const path of pathsIn(mirror)) {
    const bytes = contentOf(path);
    if (bytes.includes(text)) found.push(path);
    if (!path.endsWith(".parquet") || bytes.length === 0) continue;
    const file = await openParquet({
      sizeBytes: bytes.length,
      read: async (at, size) => bytes.subarray(at, at + size),
    });
    for (const id of file.fieldIds) {
      const [column] = await file.readRowGroup(0, [{ id, name: "c", required: false, type: "string" }]).catch(() => []);
      if (column && valuesOf(column).some((value) => String(value).includes(text))) found.push(path);
    }
  }
  return found;
}

async function reconfigure(mirror: TestMirror, keys: object) {
  Object.assign(mirror.cli.mirror, keys);
  await mirror.reopen();
  await mirror.sync();
}

describe("to", () => {
  test("moves a table or a whole schema, and a fixed name passes to the table that takes the source's", async () => {
    const tables = [
      { from: "billing.*", to: "finance.*" },
      { from: "public.users", to: "crm.people" },
    ];
    const mirror = await mirrorOf(
      server,
      `CREATE SCHEMA billing; CREATE TABLE billing.bills (id int PRIMARY KEY); INSERT INTO billing.bills VALUES (1);
       CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1)`,
      { mirror: { tables } },
    );
    await mirror.sync();
    await mirror.db.ownerSql(
      "ALTER TABLE billing.bills RENAME TO invoices; ALTER TABLE users RENAME TO members; INSERT INTO members VALUES (2)",
    );
    await mirror.sync();
    await mirror.expectRows("finance.invoices", "TABLE billing.invoices");
    await mirror.expectRows("crm.people", "TABLE public.members");
    expect(await mirror.findTable("public.members")).toBeUndefined();

    await mirror.db.ownerSql("CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (7)");
    await mirror.sync();
    await mirror.expectRows("crm.people", "TABLE public.users");
    await mirror.expectRows("public.members", "TABLE public.members");
  });

  test("refuses one name for many tables", async () => {
    const mirror = await mirrorOf(server, "CREATE TABLE a (id int)", {
      mirror: { tables: [{ from: "public.*", to: "x.y" }] },
    });
    await expect(mirror.sync()).rejects.toThrow(/lake\.yaml:\d+: public\.\* cannot go to x\.y/);
  });
});

describe.each([true, false])("with the trigger: %s", (trigger) => {
  test("excluded and masked values reach no file, through renames, defaults, spools and large transactions", async () => {
    const tables = [{ from: "public.users", exclude: ["phone", "*_token"], mask: { email: "hash", note: "redact" } }];
    const mirror = await mirrorOf(
      server,
      `CREATE TABLE users (id int PRIMARY KEY, email text, phone text, note text, name text);
       INSERT INTO users SELECT g, 'secret-' || g, 'secret-p', CASE WHEN g > 1 THEN 'secret-n' END, 'a' FROM generate_series(1, 3000) g`,
      {
        trigger,
        mirror: { tables, mask_key: "k", copy_rate: "80kB/s", parallel_copies: 2 },
        context: () => ({ memoryBytes: 2 ** 20 }),
      },
    );
    mirror.start();
    await until("the copy to begin", async () => (await mirror.status()).tables[0]?.copy);
    await mirror.db.ownerSql("UPDATE users SET phone = 'secret-q', email = email || 'x' WHERE id > 1");
    await until("a spool", () => pathsIn(mirror).some((path) => path.endsWith(".frames")));
    expect(await filesHolding(mirror, "secret-")).toEqual([]);
    await mirror.wait();
    await mirror.db.ownerSql("ALTER TABLE users RENAME phone TO mobile; ALTER TABLE users RENAME email TO mail");
    await mirror.wait();
    await mirror.db.ownerSql(`ALTER TABLE users ADD api_token text DEFAULT 'secret-t', ADD email text DEFAULT 'secret-d';
      INSERT INTO users VALUES (0, 'secret-0', 'secret-r', 'secret-n', 'b')`);
    await mirror.wait();

    expect((await byId(mirror, "users")).slice(0, 3)).toEqual([
      { id: 0, mail: hashOf("secret-0"), note: "[redacted]", name: "b", email: hashOf("secret-d") },
      { id: 1, mail: hashOf("secret-1"), note: null, name: "a", email: hashOf("secret-d") },
      { id: 2, mail: hashOf("secret-2x"), note: "[redacted]", name: "a", email: hashOf("secret-d") },
    ]);
    expect(await mirror.verify()).toMatchObject([{ sourceRows: 3001, missingRows: 0, extraRows: 0 }]);
    await mirror.stop();
    expect(await filesHolding(mirror, "secret-")).toEqual([]);
    expect(await filesHolding(mirror, hashOf("secret-0"))).not.toEqual([]);
    expect(mirror.logged.join("\n")).not.toContain("secret-");
  });

  test("rows enter and leave a where: with their large values, also after its column is renamed", async () => {
    const mirror = await mirrorOf(
      server,
      `CREATE TYPE region AS ENUM ('eu', 'us');
       CREATE TABLE orders (id int PRIMARY KEY, region region, n int, body text);
       INSERT INTO orders SELECT g, (ARRAY['eu', 'us', NULL])[g % 3 + 1]::region, g, ${NOISE} FROM generate_series(1, 30) g`,
      { trigger, mirror: { tables: [{ from: "orders", where: "region = 'eu' AND n > 3 -- why", exclude: ["n"] }] } },
    );
    mirror.start();
    await mirror.wait();
    const files = await mirror.files("orders");
    await mirror.db.ownerSql(`UPDATE orders SET region = CASE region WHEN 'eu' THEN 'us' ELSE 'eu' END::region WHERE id < 20;
      DELETE FROM orders WHERE id % 5 = 0; ALTER TABLE orders RENAME region TO area`);
    await mirror.wait();
    await mirror.db.ownerSql(
      "UPDATE orders SET id = id + 100, n = 4 WHERE id < 9; INSERT INTO orders VALUES (50, 'eu', 9, 'x'), (51, 'us', 9, 'y')",
    );
    await mirror.wait();
    await mirror.expectRows("orders", "SELECT id, area, body FROM public.orders WHERE area = 'eu' AND n > 3");
    if (trigger) expect(await mirror.files("orders")).toEqual(expect.arrayContaining(files));
    expect(await mirror.verify()).toMatchObject([{ missingRows: 0, extraRows: 0 }]);

    const identity = async () =>
      (await mirror.db.sql("SELECT relreplident FROM pg_class WHERE relname = 'orders'"))[0].relreplident;
    expect(await identity()).toBe("f");
    await reconfigure(mirror, { tables: ["orders"] });
    await mirror.expectEqualNow();
    expect(await identity()).toBe("d");
  });
});

test.each([
  [{ exclude: ["id"] }, /t\.id is in the table's key, so it cannot be left out/],
  [{ mask: { id: "redact" } }, /t\.id is in the table's key/],
  [{ columns: ["at"] }, /t\.id is in the table's key/],
  [{ exclude: ["phnoe"] }, /has no column phnoe/],
  [{ where: "at > now()" }, /its answer for a row can change/],
  [{ where: "phnoe IS NULL" }, /column "phnoe" does not exist/],
  [{ partition_by: ["day(phone)"] }, /cannot be partitioned by day of phone, which is string/],
  [{ types: { at: "long" } }, /t\.at is timestamp with time zone, so it cannot be long/],
])("the option %j is refused at its line, and leaves nothing in the source", async (options, message) => {
  const mirror = await mirrorOf(server, "CREATE TABLE t (id int PRIMARY KEY, at timestamptz, phone text)", {
    mirror: { tables: [{ from: "public.t", ...options }] },
  });
  await expect(mirror.sync()).rejects.toMatchObject({ kind: "usage", message: expect.stringMatching(message) });
  expect(await mirror.db.sql("SELECT FROM pg_publication")).toEqual([]);
});

test("a new table that its pattern's options do not suit stops alone, and a pattern hides through a rename", async () => {
  const tables = [
    { from: "user*", exclude: ["*_token"] },
    { from: "key*", exclude: ["email"] },
    { from: "log*", where: "code::int > 0" },
    { from: "typo*", mask: { phnoe: "redact" } },
    "public.*",
  ];
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE users (id int PRIMARY KEY, api_token text); INSERT INTO users VALUES (1, 'secret-1')",
    { mirror: { tables } },
  );
  await mirror.sync();
  await mirror.db.ownerSql(`ALTER TABLE users RENAME TO members; INSERT INTO members VALUES (2, 'secret-2');
    CREATE TABLE keys (email text PRIMARY KEY); CREATE TABLE logs AS SELECT 1 AS n;
    CREATE TABLE logins AS SELECT 'secret-3' AS code; CREATE TABLE typos AS SELECT 'secret-4' AS phone`);
  const failure = await mirror.sync().catch(explain);
  for (const why of ["key has the column email", '"code" does not exist', "has no column phnoe"])
    expect(failure).toContain(why);
  expect(await byId(mirror, "members")).toEqual([{ id: 1 }, { id: 2 }]);
  expect(await mirror.rows("logins")).toEqual([]);
  expect(await mirror.rows("_lake.rejects")).toMatchObject([{ reason: "its where: failed with SQLSTATE 22P02" }]);
  expect(await filesHolding(mirror, "secret-")).toEqual([]);
  expect(mirror.logged.join()).not.toContain("secret-");

  await mirror.db.ownerSql("DROP TABLE keys, logins, typos; ALTER TABLE logs ADD code text DEFAULT '1'");
  await mirror.expectEqual("logs");
});

test("a copy that fails late is not read again at each look, but when asked", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t AS SELECT n, CASE n WHEN 0 THEN convert_from('\\xff', 'SQL_ASCII') END AS s FROM generate_series(200000, 0, -1) n",
    {
      database: "TEMPLATE template0 ENCODING 'SQL_ASCII'",
    },
  );
  expect(await mirror.sync().catch(explain)).toContain("tried again hourly");
  await mirror.db.ownerSql("DELETE FROM t WHERE n <> 1");
  expect(await mirror.sync().catch(explain)).toContain("tried again hourly");
  await mirror.resync("t");
  await mirror.expectEqual();
});

test("an edited config copies only the tables that need it, and holds back a backlog", async () => {
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE a (id int PRIMARY KEY, x text DEFAULT 'd', y text); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL);
     INSERT INTO a VALUES (1, 'x', 'y'); INSERT INTO b TABLE a; INSERT INTO c TABLE a; CREATE TABLE d (LIKE a)`,
  );
  await mirror.sync();
  const files = await mirror.files("a");
  await mirror.db.ownerSql(
    "INSERT INTO a VALUES (2, 'secret-', 'y'); INSERT INTO c VALUES (2, 'secret-', 'y'); ALTER TABLE a ADD z int",
  );
  await mirror.db.ownerSql("INSERT INTO d VALUES (2, 'secret-', 'y'); DROP TABLE d; CREATE TABLE d (LIKE a)");
  const tables = [
    { from: "a", columns: ["id", "y"] },
    { from: "b", mask: { id: "hash", x: "hash" } },
    { from: "d", exclude: ["x"] },
  ];
  await reconfigure(mirror, { tables, mask_key: "k" });
  await mirror.expectRows("a", "SELECT id, y FROM public.a");
  expect(await mirror.files("a")).toEqual(expect.arrayContaining(files));
  expect(await filesHolding(mirror, "secret-")).toEqual([]);
  expect((await mirror.schemaChanges()).map(({ kind }) => kind)).not.toContain("change_default");
  expect((await byId(mirror, "a_v1")).map(({ x }) => x)).toEqual([null, null]);

  await mirror.db.ownerSql("UPDATE b SET id = 2");
  await mirror.sync();
  expect(await mirror.rows("b")).toEqual([{ id: hashOf("2"), x: hashOf("x"), y: "y" }]);
  await reconfigure(mirror, { tables: ["a", tables[1]], mask_key: "other" });
  expect(await mirror.rows("b")).toEqual([{ id: hashOf("2", "other"), x: hashOf("x", "other"), y: "y" }]);
  await mirror.expectEqualNow("a");
});

test("soft-deleted rows keep their last values, through batches, TRUNCATE and copies", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, body text); CREATE TABLE bag (n int)",
    {
      mirror: { soft_delete: true, synced_at: "seen" },
    },
  );
  mirror.start();
  await mirror.wait();
  const [{ body }] = await mirror.db.sql(`SELECT ${NOISE} AS body`);
  const model = new Map();
  const step = fc.record({
    kind: fc.constantFrom("put", "put", "put", "delete", "delete", "wait"),
    id: fc.nat(5),
    n: fc.nat(99),
  });
  const steps = fc.sample(step, { seed: 7, numRuns: 70 });
  steps.splice(30, 0, { kind: "truncate" });
  steps.splice(50, 0, { kind: "wait" }, { kind: "resync" }, { kind: "wait" });
  for (const { kind, id, n } of [...steps, { kind: "wait" }]) {
    if (kind === "put") {
      await mirror.db.ownerSql(`INSERT INTO t VALUES (${id}, ${n}, ${NOISE}) ON CONFLICT (id) DO UPDATE SET n = ${n}`);
      model.set(id, { id, n, body, _deleted: false });
    } else if (kind === "resync") await mirror.resync("t");
    else if (kind !== "wait") {
      await mirror.db.ownerSql(kind === "delete" ? `DELETE FROM t WHERE id = ${id}` : "TRUNCATE t");
      for (const row of model.values()) row._deleted ||= kind === "truncate" || row.id === id;
    } else {
      await mirror.wait();
      const rows = (await byId(mirror, "t")).map(({ seen: _, ...row }) => row);
      expect(rows).toEqual([...model.values()].sort((a, b) => a.id - b.id));
    }
  }

  await mirror.db.ownerSql("INSERT INTO bag VALUES (1), (1), (2); ALTER TABLE t ADD later int");
  await mirror.wait();
  await mirror.db.ownerSql("DELETE FROM bag WHERE ctid = '(0,1)'; UPDATE bag SET n = 3 WHERE n = 2");
  await mirror.wait();
  await mirror.resync("bag");
  await mirror.wait();
  expect((await mirror.rows("bag")).map(({ n, _deleted }) => `${n} ${_deleted}`).sort()).toEqual([
    "1 false",
    "1 true",
    "3 false",
  ]);
  const { fields } = await mirror.read("t");
  expect(fields.map(({ name, required }) => name + (required ? "!" : ""))).toEqual([
    "id!",
    "n!",
    "body",
    "later",
    "_deleted!",
    "seen!",
  ]);
  expect(await mirror.verify()).toMatchObject([
    { missingRows: 0, extraRows: 0 },
    { missingRows: 0, extraRows: 0 },
  ]);
  await reconfigure(mirror, { soft_delete: false, synced_at: false });
  await mirror.expectEqualNow();
});

test("without an initial copy, a table gets the rows that are written", async () => {
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t SELECT g, 0, CASE g WHEN 2 THEN ${NOISE} ELSE 'x' END FROM generate_series(1, 4) g`,
    { mirror: { initial_copy: false } },
  );
  await mirror.sync();
  expect(await mirror.rows("t")).toEqual([]);
  await mirror.db.ownerSql(
    "UPDATE t SET n = 1 WHERE id < 3; DELETE FROM t WHERE id = 3; CREATE TABLE later AS SELECT 1 AS id",
  );
  await mirror.expectEqual("later");
  await mirror.expectRows("t", "SELECT * FROM t WHERE id < 3");
  await mirror.resync("t");
  await mirror.expectEqual();
});

test("partition_by takes every transform, evolves with the config, and outlives its columns", async () => {
  const terms = ["years(at)", "bucket(4, id)", "truncate(2, name)", "n"];
  const mirror = await mirrorOf(
    server,
    `CREATE TABLE t (id int PRIMARY KEY, at timestamptz, name text, n int);
     INSERT INTO t SELECT g, timestamptz '1969-12-01Z' + g * interval '3 days', 'a/' || g % 3, nullif(g % 2, 0) FROM generate_series(1, 40) g`,
    { mirror: { tables: [{ from: "t", partition_by: terms }] } },
  );
  const spec = async () => {
    const { metadata } = await mirror.findTable("t");
    const name = (id) => currentSchema(metadata).fields.find((field) => field.id === id).name;
    return defaultSpec(metadata).fields.map((field) => `${field.transform} ${name(field["source-id"])}`);
  };
  await mirror.expectEqual();
  expect(await spec()).toEqual(["year at", "bucket[4] id", "truncate[2] name", "identity n"]);
  await mirror.db.ownerSql(
    "UPDATE t SET at = at + '400 days' WHERE id % 3 = 0; ALTER TABLE t DROP name; DELETE FROM t WHERE id < 5; ALTER TABLE t RENAME at TO seen",
  );
  await mirror.expectEqual();
  await mirror.db.ownerSql("ALTER TABLE t ALTER n TYPE text; UPDATE t SET n = 'x' WHERE id = 9");
  await mirror.expectEqual();
  expect(await spec()).toEqual(["year seen", "bucket[4] id", "identity n"]);

  const files = await mirror.files("t");
  await reconfigure(mirror, { tables: [{ from: "t", partition_by: ["month(at)"] }] });
  expect([await spec(), await mirror.files("t")]).toEqual([["month seen"], files]);
  await mirror.db.ownerSql("UPDATE t SET n = 'y'");
  await reconfigure(mirror, { tables: ["t"] });
  await mirror.expectEqualNow();
  expect(await spec()).toEqual([]);
});

test("format 3 takes over a quiet table, and gives old rows their defaults without writing a file", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE bag AS SELECT 1 AS n; INSERT INTO t VALUES (1), (2), (3)",
  );
  await mirror.sync();
  mirror.cli.config.format_version = 3;
  await reconfigure(mirror, {});
  expect((await mirror.findTable("t")).metadata["format-version"]).toBe(3);
  const files = await mirror.files("t");
  await mirror.db.ownerSql(`ALTER TABLE t ADD plan text NOT NULL DEFAULT 'free', ADD big bigint DEFAULT 9007199254740993,
    ADD sum numeric(9,2) DEFAULT -1.5, ADD f real DEFAULT 0.1, ADD at timestamptz DEFAULT now(), ADD day date DEFAULT '1969-07-20';
    ALTER TABLE bag ADD m int DEFAULT 7; UPDATE bag SET n = 2`);
  await mirror.expectEqual();
  await mirror.db.ownerSql("ALTER TABLE t ALTER f TYPE float8");
  await mirror.expectEqual();
  expect(await mirror.files("t")).toEqual(files);
  await mirror.db.ownerSql("ALTER TABLE t DROP plan; INSERT INTO t (id) VALUES (4)");
  await mirror.expectEqual();
  expect((await byId(mirror, "t_v2")).map(({ plan }) => plan)).toEqual(["free", "free", "free", null]);
});

test("a column's count of rejects follows it through a rename", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t (id int PRIMARY KEY, amt numeric(5,2)); INSERT INTO t VALUES (1, 'NaN')",
    { mirror: { tables: [{ from: "public.t", types: { amt: "decimal(5, 2)" } }] } },
  );
  await mirror.sync();
  await mirror.db.ownerSql("ALTER TABLE t RENAME amt TO amount");
  await mirror.sync();
  expect((await mirror.status()).warnings).toEqual([expect.stringContaining("types: {amount: string}")]);
});

test("a change to one of two keys that are one value in the lake reaches the right row", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE t (day date PRIMARY KEY, n int); INSERT INTO t VALUES ('infinity', 1)",
  );
  mirror.start();
  await mirror.wait();
  for (const sql of [
    "UPDATE t SET n = 2",
    "INSERT INTO t VALUES ('9999-12-31', 3); UPDATE t SET n = 4 WHERE day = 'infinity'",
    "UPDATE t SET n = 5 WHERE day = '9999-12-31'",
    "DELETE FROM t WHERE day = 'infinity'",
  ]) {
    await mirror.db.ownerSql(sql);
    await mirror.expectEqual();
  }
  expect(mirror.logged.filter((line) => /^info: Copied.*one value in the lake/.test(line))).toHaveLength(3);
});

test("a source column that takes the name of the lake's own gets a suffix, with a warning", async () => {
  const mirror = await mirrorOf(server, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
  await mirror.sync();
  await mirror.cli.call("sql", "ALTER TABLE t ADD COLUMN region VARCHAR; UPDATE t SET region = 'lake'");
  await mirror.db.ownerSql("ALTER TABLE t ADD region text; UPDATE t SET region = 'source'");
  await mirror.sync();
  expect(await mirror.rows("t")).toEqual([{ id: 1, region: "lake", region_2: "source" }]);
  expect((await mirror.status()).warnings).toEqual([expect.stringContaining("region is called region_2 in the lake")]);
});

test("the flag of soft_delete cannot be dropped, and stays apart from a _deleted of a table that is made again", async () => {
  const create = "CREATE TABLE t (id int PRIMARY KEY, _deleted bool); INSERT INTO t VALUES (1, true)";
  const mirror = await mirrorOf(server, create, { mirror: { soft_delete: true } });
  await mirror.sync();
  await mirror.db.ownerSql(`DROP TABLE t; ${create}`);
  await mirror.sync();
  expect(await mirror.rows("t")).toEqual([{ id: 1, _deleted_2: true, _deleted: false }]);
  await expect(mirror.cli.call("sql", "ALTER TABLE t DROP COLUMN _deleted")).rejects.toThrow("would look alive");
});
