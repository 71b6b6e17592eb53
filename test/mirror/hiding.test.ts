import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { placesHolding } from "../maintenance/places.js";
import { mirrorOf, type TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server.stop());

async function expectNoLeak(mirror: TestMirror) {
  await mirror.stop();
  expect(await placesHolding(mirror.cli.folder, "secret")).toEqual([]);
  expect(mirror.logged.join("\n")).not.toContain("secret");
}

const warningsOf = async (mirror) => (await mirror.status()).warnings.filter((each) => /To end that/.test(each)).sort();

describe.each([
  { trigger: true, running: true },
  { trigger: true, running: false },
  { trigger: false, running: true },
  { trigger: false, running: false },
])("with the trigger: $trigger, while Lake runs: $running", ({ trigger, running }) => {
  async function begin(sql, tables) {
    const mirror = await mirrorOf(server, sql, { trigger, mirror: { tables: ["public.*", ...tables] } });
    const settle = () => (running ? mirror.wait() : mirror.sync());
    if (running) mirror.start();
    await settle();
    const migrate = async (...steps) => {
      for (const step of steps) await mirror.db.ownerSql(step);
      await settle();
    };
    return { mirror, migrate };
  }

  test("twins of hidden columns and tables are hidden, whatever they are called in the end", async () => {
    const { mirror, migrate } = await begin(
      `CREATE TABLE users (id int PRIMARY KEY, email varchar(50), email_kind text, phone text, region text);
       INSERT INTO users VALUES (1, 'secret-1', 'work', 'secret-2', 'eu'), (2, 'secret-3', 'secret-4', '', 'us');
       CREATE TABLE jobs (id int PRIMARY KEY, payload text); INSERT INTO jobs VALUES (1, 'secret-5')`,
      ["!jobs", { from: "users", exclude: ["phone"], mask: { email: "redact" }, where: "region = 'eu'" }],
    );
    await migrate(
      "ALTER TABLE users ADD email_new text DEFAULT 'secret-6', ADD email_seen bool, ADD phones text[]",
      "UPDATE users SET email_new = email, phones = ARRAY[phone]",
      "ALTER TABLE users RENAME phone TO mobile; ALTER TABLE users RENAME region TO area",
      "CREATE TABLE jobs_new AS TABLE jobs; CREATE TABLE users_next (id int PRIMARY KEY)",
    );
    expect(await warningsOf(mirror)).toEqual([
      expect.stringMatching(/^public.jobs_new looks like a twin of public.jobs, so it is left out too/),
      expect.stringMatching(/^public.users.email_new looks like a twin of email, so it is masked too.*reveal/),
      expect.stringMatching(/^public.users.phones looks like a twin of .*, so it is left out too/),
    ]);

    await mirror.db.ownerSql(`ALTER TABLE users DROP email; ALTER TABLE users RENAME email_new TO contact;
      ALTER TABLE users_next ADD email_kind text, ADD mobile text, ADD area text, ADD contact text, ADD email_seen bool,
        ADD phones text[]; INSERT INTO users_next TABLE users`);
    await migrate();
    const row = { id: 1, email_kind: "work", area: "eu", contact: "[redacted]", email_seen: null };
    expect([await mirror.rows("users"), await mirror.rows("users_next")]).toEqual([[row], [row]]);
    await migrate(
      "CREATE TABLE users_v (LIKE users INCLUDING ALL); INSERT INTO users_v TABLE users",
      "DROP TABLE users; ALTER TABLE users_v RENAME TO users",
    );
    expect(await mirror.rows("users")).toEqual([row]);
    await expectNoLeak(mirror);
  });

  test("partitions and children stay hidden once they are detached, even those that Lake never saw attached", async () => {
    const { mirror, migrate } = await begin(
      `CREATE TABLE pay (id int PRIMARY KEY, card text, region text) PARTITION BY RANGE (id);
       CREATE TABLE jan PARTITION OF pay FOR VALUES FROM (0) TO (10);
       INSERT INTO pay VALUES (1, 'secret-1', 'eu'), (2, 'secret-2', 'secret-3');
       CREATE TABLE log (line text) PARTITION BY LIST (line); CREATE TABLE rest PARTITION OF log DEFAULT;
       INSERT INTO log VALUES ('secret-4');
       CREATE TABLE people (id int PRIMARY KEY, ssn text); CREATE TABLE staff (desk int) INHERITS (people);
       INSERT INTO staff VALUES (1, 'secret-5', 7)`,
      ["!log", { from: "pay", exclude: ["card"], where: "region = 'eu'" }, { from: "people", columns: ["id"] }],
    );
    await migrate(
      "CREATE TABLE feb PARTITION OF pay FOR VALUES FROM (10) TO (20); INSERT INTO pay VALUES (11, 'secret-6', 'eu')",
      "ALTER TABLE pay DETACH PARTITION jan; ALTER TABLE pay DETACH PARTITION feb; ALTER TABLE jan ADD note text",
      "ALTER TABLE log DETACH PARTITION rest; DROP TABLE log; ALTER TABLE staff NO INHERIT people",
      "UPDATE feb SET card = 'secret-7'; INSERT INTO staff VALUES (2, 'secret-8', 8)",
    );
    expect(await mirror.rows("jan")).toEqual([{ id: 1, region: "eu", note: null }]);
    expect(await mirror.rows("feb")).toEqual([{ id: 11, region: "eu" }]);
    expect((await mirror.read("staff")).rows.flat().sort()).toEqual([1, 2]);
    expect((await warningsOf(mirror)).map((each) => each.split(" ")[0])).toEqual(
      ["feb", "jan", "rest", "staff"].map((name) => `public.${name}`),
    );
    await expectNoLeak(mirror);
  });
});

test("a table's first child stays hidden, though it came and went while Lake was stopped", async () => {
  const mirror = await mirrorOf(server, "CREATE TABLE people (id int PRIMARY KEY, ssn text)", {
    mirror: { tables: ["public.*", { from: "people", exclude: ["ssn"] }] },
  });
  await mirror.sync();
  await mirror.db.ownerSql(`CREATE TABLE staff (desk int) INHERITS (people); INSERT INTO staff VALUES (1, 'secret-1', 7);
    ALTER TABLE staff NO INHERIT people`);
  await mirror.sync();
  expect(await mirror.rows("staff")).toEqual([{ id: 1, desk: 7 }]);
});

test("what was hidden for its origin or under another name stays hidden when the mirror starts anew", async () => {
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE users (id int PRIMARY KEY, email text, phone text); INSERT INTO users VALUES (1, 'secret-1', 'secret-2')",
    { mirror: { tables: ["public.*", { from: "users", exclude: ["email", "phone"] }] } },
  );
  await mirror.sync();
  await mirror.db.ownerSql(`ALTER TABLE users ADD email_new text DEFAULT 'secret-3'; ALTER TABLE users RENAME phone TO mobile;
    CREATE TABLE users_old AS TABLE users`);
  await mirror.sync();
  await mirror.teardown();
  await mirror.db.ownerSql(
    "CREATE TABLE t AS TABLE users_old; DROP TABLE users_old; ALTER TABLE t RENAME TO users_old",
  );
  await mirror.sync();
  expect([await mirror.rows("users"), await mirror.rows("users_old")]).toEqual([[{ id: 1 }], [{ id: 1 }]]);
  await expectNoLeak(mirror);
});

test("reveal and an entry of its own end it, and what was there first or is unlike is left alone", async () => {
  const users = { from: "users", mask: { email: "redact" } };
  const mirror = await mirrorOf(
    server,
    "CREATE TABLE users (id int PRIMARY KEY, email text); CREATE TABLE users_first (LIKE users); CREATE SCHEMA staging",
    { mirror: { tables: ["*.*", "!staging.*", users] } },
  );
  await mirror.sync();
  await mirror.db.ownerSql(`ALTER TABLE users ADD email_kind text; INSERT INTO users VALUES (1, 'a', 'work');
    CREATE TABLE users_new AS TABLE users; CREATE TABLE users_log AS SELECT 'a' AS email;
    INSERT INTO users_first VALUES (1, 'a'); CREATE TABLE staging.goods AS SELECT 1 AS id; CREATE TABLE goods AS TABLE staging.goods`);
  await mirror.expectEqual("users_first", "users_log", "goods");
  expect(await mirror.rows("users_new")).toEqual([{ id: 1, email: "[redacted]", email_kind: "[redacted]" }]);

  mirror.cli.mirror.tables = ["public.*", { ...users, reveal: ["email_kind"] }, "users_new"];
  await mirror.reopen();
  await mirror.expectEqual("users_new");
  await mirror.db.ownerSql("ALTER TABLE users RENAME email_kind TO email_sort");
  await mirror.sync();
  expect(await mirror.rows("users")).toEqual([{ id: 1, email: "[redacted]", email_sort: "work" }]);
  expect(await warningsOf(mirror)).toEqual([]);
});
