// Measures `lake sql` against DuckDB's iceberg extension, `lake alter` as a table grows, and `lake --help` against Node.
import { deepStrictEqual } from "node:assert";
import { execFileSync } from "node:child_process";
import { duckDbWithIceberg } from "./support/duckdb-iceberg.mjs";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { median, printHeading, printTarget } from "./support/report.mjs";
import { loadTable } from "./support/rest.mjs";
import { withFolder } from "./support/servers.mjs";

/** Rounds of one setup differ by this much, so a smaller growth in cost is not one. */
const NOISE = 1.3;
const AGGREGATE = (table) =>
  `SELECT status, count(*), sum(amount), max(customer) FROM ${table} GROUP BY status ORDER BY status`;

const flags = readFlags({ rows: 10_000_000 });
const duckDb = await duckDbWithIceberg();

async function timeMs(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** Runs the two in turn, each giving its own milliseconds, and prints their medians. Without a limit there is no target. */
async function compare(what, limit, ours, theirs) {
  const times = [[], []];
  for (let round = 0; round < flags.repeats; round++)
    for (const [index, measure] of [ours, theirs].entries()) times[index].push(await measure(round));
  const [a, b] = times.map(median);
  const claim = `${what}: ${a.toFixed(0)} ms against ${b.toFixed(0)} ms, ${(a / b).toFixed(2)}×`;
  if (limit === undefined) console.log(`  ${claim}`);
  else printTarget(`${claim}, of at most ${limit}×`, a / b <= limit);
}

async function measureAggregate(lake, session, what) {
  const { "metadata-location": location } = await loadTable(await lake.start("serve"), "large");
  await lake.stop();
  const { rows } = await session.query(AGGREGATE("large"));
  if (!duckDb) return;
  const extension = (runs) => duckDb(AGGREGATE(`iceberg_scan('${location}')`), runs);
  deepStrictEqual(rows, extension(1).rows);
  const ours = () => timeMs(() => session.query(AGGREGATE("large")));
  await compare(`${what}, the query`, 1.2, ours, () => extension(2).ms);
  const command = () => timeMs(() => lake.call("sql", AGGREGATE("large")));
  await compare(`${what}, the whole process`, undefined, command, () => timeMs(() => extension(1)));
}

await withFolder(flags, async (place) => {
  printHeading(`SQL on ${count(flags.rows, "row")}`, count(flags.repeats, "round"));
  const lake = newLake(place, { maintenance: false });
  const session = await lake.open();
  for (const [table, rows] of Object.entries({ large: flags.rows, small: 1000 }))
    await session.query(`CREATE TABLE ${table} AS SELECT range AS id, (hash(range) % 50000)::INT AS customer,
      ['placed', 'paid', 'shipped', 'returned'][1 + range % 4] AS status, (hash(range + 1) % 100000 / 100)::DECIMAL(10, 2) AS amount
      FROM range(${rows})`);

  console.log("lake sql against the iceberg extension");
  await measureAggregate(lake, session, "fresh");
  await session.query("DELETE FROM large WHERE hash(id + 3) % 50 = 0; DELETE FROM small WHERE hash(id + 3) % 50 = 0");
  await measureAggregate(lake, session, "2% deleted");

  console.log("The large table against one of 1,000 rows");
  const statements = {
    "add, rename and drop a column": (table, round) =>
      `ALTER TABLE ${table} ADD a${round} INT; ALTER TABLE ${table} RENAME a${round} TO b${round}, DROP IF EXISTS "b${round - 1}"`,
    "create a branch": (table, round) => `CALL system.create_branch('${table}', 'b${round}')`,
    "create a tag": (table, round) => `CALL system.create_tag('${table}', 't${round}')`,
  };
  for (const [what, statement] of Object.entries(statements)) {
    const on = (table) => (round) => timeMs(() => lake.call("alter", statement(table, round)));
    await compare(what, NOISE, on("large"), on("small"));
  }

  console.log("lake --help against a bare node");
  const start = (...args) => timeMs(() => execFileSync(place.node.program, args));
  await compare(
    "start",
    2,
    () => start(place.node.cli, "--help"),
    () => start("-e", ""),
  );
});
