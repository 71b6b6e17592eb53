// Measures `lake load` of a CSV file against DuckDB copying it to Parquet. It exits 1 when a target is missed.
import { deepStrictEqual } from "node:assert";
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { formatBytes, parseBytes } from "./support/plumbing.mjs";
import { measure } from "./support/process.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { withFolder } from "./support/servers.mjs";

const TARGET_RATIO = 1.5;
const TARGET_BYTES = 2 ** 30;
const ROW_BYTES = 166;
const COLUMNS = `i AS id, hash(i) % 500000 AS customer_id, (hash(i, 1) % 20)::INT AS quantity,
  ((hash(i, 2) % 1000000) / 100)::DECIMAL(8, 2) AS price, hash(i, 3) % 2 = 0 AS is_paid,
  DATE '2020-01-01' + (hash(i, 4) % 2000)::INT AS due, TIMESTAMP '2024-01-01' + to_seconds(i * 3) AS placed_at,
  ['new', 'paid', 'shipped', 'returned'][1 + (hash(i, 5) % 4)::INT] AS status, lpad((hash(i, 6) % 99999)::TEXT, 5, '0') AS zip,
  'user' || hash(i, 7) % 900000 || '@example.com' AS email, md5(i::TEXT) AS token,
  CASE WHEN i % 5 > 0 THEN 'Leave at door ' || hash(i, 8) % 999 || ', then ring the bell twice' END AS note`;
const DIGEST = `count(*) AS n, sum(hash(id, customer_id, quantity, price, is_paid, due, placed_at, status, zip, email, token, note))::TEXT AS h`;
const DUCKDB = `const { DuckDBInstance } = await import(${JSON.stringify(import.meta.resolve("@duckdb/node-api"))});
  const connection = await (await DuckDBInstance.create()).connect();
  console.log((await connection.runAndReadAll(process.argv[1])).getRows().join());`;

const flags = readFlags({ size: "1GB" });

await withFolder(flags, async (place) => {
  const { folder } = place;
  const duckDb = (sql) => measure(process.execPath, ["--input-type=module", "-e", DUCKDB, sql], { cwd: folder });
  let lake;
  const contenders = {
    "lake load": () => {
      if (lake) rmSync(lake.folder, { recursive: true });
      lake = newLake(place);
      return lake.call("load", "../orders.csv", "--into", "orders");
    },
    DuckDB: () => {
      rmSync(join(folder, "orders.parquet"), { force: true });
      return duckDb("COPY (FROM 'orders.csv') TO 'orders.parquet'");
    },
  };
  const rowCount = Math.ceil(parseBytes(flags.size) / ROW_BYTES);
  await duckDb(`COPY (SELECT ${COLUMNS} FROM range(${rowCount}) t(i)) TO 'orders.csv'`);
  const sizeBytes = statSync(join(folder, "orders.csv")).size;
  printHeading(`${formatBytes(sizeBytes)} of CSV: ${rowCount.toLocaleString("en-US")} rows of 12 columns`);
  const names = Object.keys(contenders);
  const results = new Map(names.map((name) => [name, []]));
  for (let round = 0; round < flags.repeats; round++)
    for (const name of round % 2 ? names.toReversed() : names) results.get(name).push(await contenders[name]());

  const loaded = await lake.call("sql", "--format", "csv", `SELECT ${DIGEST} FROM orders`);
  const copied = await duckDb(`SELECT ${DIGEST} FROM 'orders.parquet'`);
  deepStrictEqual(loaded.stdout.trim().split(/\s+/)[1], copied.stdout.trim());

  const figures = (name, key) => results.get(name).map((result) => result[key]);
  const peakBytes = (name) => Math.max(...figures(name, "peakBytes"));
  for (const name of names) {
    const times = `${spread(figures(name, "seconds"))} s, CPU ${median(figures(name, "cpuSeconds")).toFixed(1)} s`;
    console.log(`  ${name.padEnd(12)}${times}, at most ${formatBytes(peakBytes(name))}`);
  }
  const ratio = median(figures("lake load", "seconds")) / median(figures("DuckDB", "seconds"));
  printTarget(`${ratio.toFixed(2)}× DuckDB, of at most ${TARGET_RATIO}×`, ratio <= TARGET_RATIO);
  printTarget(`${formatBytes(peakBytes("lake load"))} of memory, of under 1 GB`, peakBytes("lake load") < TARGET_BYTES);
});
