import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { mirrorOf } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { asOf, Past, query } from "./past.js";
import { SEED } from "./seams.js";

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server.stop());

const ACCOUNTS = 12;
const STEPS = 240;

const MIGRATIONS = [
  "ALTER TABLE checking ADD note text",
  "ALTER TABLE savings ADD rate int DEFAULT 2",
  "ALTER TABLE checking ALTER balance TYPE bigint",
  "ALTER TABLE savings RENAME owner TO holder",
  "ALTER TABLE checking ALTER owner TYPE text",
  "ALTER TABLE savings DROP CONSTRAINT savings_pkey",
  "ALTER TABLE savings ADD PRIMARY KEY (id)",
  "ALTER TABLE checking DROP note",
  "ALTER TABLE savings ADD opened timestamptz DEFAULT clock_timestamp()",
  "CREATE TEMP TABLE moved ON COMMIT DROP AS TABLE checking; TRUNCATE checking; INSERT INTO checking TABLE moved",
];
const BALANCES = "SELECT 'c' AS kind, id, balance FROM checking UNION ALL SELECT 's', id, balance FROM savings";

const account = fc.integer({ min: 1, max: ACCOUNTS });
const step = fc.record({
  from: account,
  to: account,
  amount: fc.integer({ min: -50, max: 50 }),
  chance: fc.noBias(fc.nat(99)),
});

test(`money that moves between two tables, under migrations and kills, is found as it was (seed: ${SEED})`, async () => {
  const tables = ["checking", "savings"].map(
    (name) => `CREATE TABLE ${name} (id int PRIMARY KEY, owner int, balance int);
      INSERT INTO ${name} SELECT i, i, 100 FROM generate_series(1, ${ACCOUNTS}) i`,
  );
  const mirror = await mirrorOf(server, tables.join(";"), { mirror: { history: true, commit_interval: "50ms" } });
  const [{ cli, db }, past] = [mirror, new Past(mirror)];
  await cli.start();
  await mirror.wait();
  for (const [index, { from, to, amount, chance }] of fc.sample(step, { seed: SEED, numRuns: STEPS }).entries()) {
    if (index % (STEPS / MIGRATIONS.length) === 5)
      await db.ownerSql(MIGRATIONS[Math.floor((index * MIGRATIONS.length) / STEPS)]);
    await db.ownerSql(`UPDATE checking SET balance = balance - ${amount} WHERE id = ${from};
      UPDATE savings SET balance = balance + ${amount} WHERE id = ${to}; SELECT pg_sleep(0.005)`);
    if (chance < 15) await past.record(BALANCES);
    if (index % 60 === 31) await cli.kill();
    if (index % 60 === 45) await cli.start();
  }
  await mirror.wait();
  await past.expectFound();
  const sql = asOf(
    "SELECT sum(checking.balance + savings.balance) FROM checking JOIN savings USING (id)",
    await past.now(),
  );
  const response = await fetch(`${cli.uri}/lake/v1/sql`, { method: "POST", body: JSON.stringify({ sql }) });
  expect(await response.json()).toMatchObject({ rows: [[String(200 * ACCOUNTS)]] });
  const repeated = "SELECT id FROM checking_history GROUP BY id, _seq HAVING count(*) > 1";
  expect(await query(mirror, repeated)).toEqual([]);
});
