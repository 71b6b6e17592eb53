// How fast the REST catalog answers while the same process copies a table, applies a large delete, and compacts.
import { ok } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { peakBytesOf } from "./support/process.mjs";
import {
  percentiles,
  printHeading,
  printMemoryTarget,
  printTable,
  printTarget,
  saveFigures,
} from "./support/report.mjs";
import { get, latestTotal, watchTable } from "./support/rest.mjs";
import { describeSource, withSource } from "./support/source.mjs";
import { until } from "./support/until.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const MOST_MS = 100;
const PAUSE_MS = 10;
/** More than the tenth that makes maintenance rewrite a file. */
const DELETE_EVERY = 8;

const flags = readFlags({});
const workload = WORKLOADS.mixed(flags);

/** Loads a small table and the busy one by turns, and times each answer, until the busy one's metadata says so. */
async function probe(address, during, isOver) {
  const orders = watchTable(address, "orders");
  const times = [];
  async function timed(request) {
    const startMs = performance.now();
    const answer = await request();
    times.push(performance.now() - startMs);
    return answer;
  }
  async function ask() {
    await timed(() => get(address, "namespaces/public/tables/bystander"));
    return isOver(await timed(orders));
  }
  const startMs = performance.now();
  await until(during, ask, PAUSE_MS);
  return { during, seconds: (performance.now() - startMs) / 1000, requests: times.length, ms: percentiles(times) };
}

await withSource(flags, workload, async (servers) => {
  const { rows } = workload;
  printHeading(`The REST catalog beside work on ${count(rows, "row")} of ${workload.title}`, servers.description);
  const lake = newLake(servers, {}, { commit_interval: "1s" });
  await lake.call("sql", "CREATE TABLE bystander AS SELECT 1 AS id");
  const address = await lake.start();
  const records = (metadata) => latestTotal(metadata, "total-records");
  const phases = [await probe(address, "a copy", (metadata) => records(metadata) === rows)];

  await servers.sql(`DELETE FROM orders WHERE id % ${DELETE_EVERY} = 0`);
  const rowsLeft = rows - Math.floor(rows / DELETE_EVERY);
  const hasChanged = (metadata) => records(metadata) < rows || latestTotal(metadata, "total-delete-files") > 0;
  phases.push(await probe(address, "a large delete", hasChanged));
  phases.push(await probe(address, "a compaction", (metadata) => records(metadata) === rowsLeft));
  const peakBytes = peakBytesOf(lake.pid());
  const { metadata } = await get(address, "namespaces/public/tables/orders");
  ok(metadata.snapshots.some(({ summary }) => summary.operation === "replace"));
  await (await describeSource(servers)).check(lake.query);

  const cells = ({ during, seconds, requests, ms }) => [
    during,
    seconds.toFixed(1),
    `${requests}`,
    ...Object.values(ms).map((value) => value.toFixed(1)),
  ];
  printTable([["during", "seconds", "requests", "median ms", "99% within", "longest"], ...phases.map(cells)]);
  for (const { during, ms } of phases)
    printTarget(`Every answer within ${MOST_MS} ms during ${during}`, ms.most <= MOST_MS);
  printMemoryTarget(peakBytes);
  saveFigures(flags, "latency", { phases, peakBytes });
});
