// What the event trigger adds to a DDL statement: a mirrored database against its twin, which Lake has never seen.
import { equal } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { alignedLines, count } from "./support/plumbing.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { withServers } from "./support/servers.mjs";

const MOST_ADDED_MS = 5;
const STATEMENTS_PER_ROUND = 20;
const COLUMNS = `(id bigint PRIMARY KEY, ${Array.from({ length: 11 }, (_, i) => `c${i} ${i % 2 ? "text" : "int"}`)})`;

const STATEMENTS = {
  "ADD COLUMN": (table, n) => `ALTER TABLE ${table} ADD COLUMN added_${n} text`,
  "RENAME COLUMN": (table, n) => `ALTER TABLE ${table} RENAME COLUMN added_${n} TO renamed_${n}`,
  "DROP COLUMN": (table, n) => `ALTER TABLE ${table} DROP COLUMN renamed_${n}`,
  "CREATE INDEX": (table) => `CREATE INDEX ON ${table} (c0)`,
  "CREATE TABLE": (_, n) => `CREATE TABLE new_${n} ${COLUMNS}`,
  "DROP TABLE": (_, n) => `DROP TABLE new_${n}`,
  "CREATE TEMP TABLE": (_, n) => `CREATE TEMP TABLE scratch_${n} ${COLUMNS}`,
};

async function timesMs(sessions, statement) {
  const times = [];
  for (const sql of sessions) {
    const startMs = performance.now();
    await sql(statement);
    times.push(performance.now() - startMs);
  }
  return times;
}

const addedMs = (pairs) => pairs.map(([bare, mirrored]) => mirrored - bare);

function row(name, pairs) {
  return [name, ...[0, 1].map((side) => median(pairs.map((pair) => pair[side])).toFixed(2)), spread(addedMs(pairs))];
}

const { tables, repeats, ...flags } = readFlags({ tables: 2000 });
await withServers(flags, async (servers) => {
  printHeading(`DDL among ${count(tables, "mirrored table")}`, servers.description, count(repeats, "round"));
  await servers.sql("CREATE DATABASE twin");
  const connectBoth = async () => [await servers.connect("twin"), await servers.connect()];
  for (const sql of await connectBoth()) {
    for (let n = 0; n < tables; n++) await sql(`CREATE TABLE t${n} ${COLUMNS}`);
    await sql("ANALYZE");
  }
  await newLake(servers).call("sync");
  equal((await servers.sql("SELECT FROM pg_event_trigger WHERE evtname = 'lake_ddl'")).length, 1);

  const firsts = [];
  const samples = new Map(Object.keys(STATEMENTS).map((name) => [name, []]));
  for (let round = 0; round < repeats; round++) {
    const sessions = await connectBoth();
    firsts.push(await timesMs(sessions, `ALTER TABLE t0 ADD COLUMN first_${round} text`));
    for (let n = round * STATEMENTS_PER_ROUND; n < (round + 1) * STATEMENTS_PER_ROUND; n++)
      for (const [name, pairs] of samples) pairs.push(await timesMs(sessions, STATEMENTS[name](`t${n % tables}`, n)));
  }
  const heading = ["median ms", "without", "with", "added (least to most)"];
  const rows = [...samples, ["a session's first statement", firsts]].map(([name, pairs]) => row(name, pairs));
  console.log(alignedLines([heading, ...rows]).join("\n"));
  const mostMs = Math.max(...[...samples.values()].map((pairs) => median(addedMs(pairs))));
  printTarget(`Under ${MOST_ADDED_MS} ms added after a session's first statement`, mostMs < MOST_ADDED_MS);
});
