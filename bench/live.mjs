// Freshness under pgbench: for every transaction, how long after its commit the REST catalog shows it.
import { equal } from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { measure, measureServer } from "./support/process.mjs";
import { percentiles, printHeading, printMemoryTarget, printTarget, saveFigures } from "./support/report.mjs";
import { latestTotal, watchTable } from "./support/rest.mjs";
import { withServers } from "./support/servers.mjs";
import { describeSource } from "./support/source.mjs";
import { until } from "./support/until.mjs";

const MOST_SECONDS = 2;
const CLIENTS = 4;
const ROWS_PER_SCALE = 100_000;

const flags = readFlags({ rows: 1_000_000, seconds: 60 });

/** From pgbench's logs, whose fifth and sixth fields are the second and microsecond at which a transaction ended. */
function commitTimesMs(folder) {
  return readdirSync(folder)
    .filter((name) => name.startsWith("pgbench_log"))
    .flatMap((name) => readFileSync(join(folder, name), "utf8").trim().split("\n"))
    .map((line) => line.split(" "))
    .map((fields) => fields[4] * 1000 + fields[5] / 1000)
    .sort((a, b) => a - b);
}

/** Each transaction adds one row of history, and they arrive in order. So the nth is readable once there are n rows. */
async function underLoad(address, load) {
  const history = watchTable(address, "pgbench_history");
  const readableAtMs = [];
  let committedAtMs;
  async function caughtUp() {
    const rows = latestTotal(await history(), "total-records");
    for (const nowMs = Date.now(); readableAtMs.length < rows; ) readableAtMs.push(nowMs);
    return rows >= committedAtMs?.length;
  }
  async function run() {
    committedAtMs = await load();
  }
  await Promise.all([run(), until("pgbench's last transaction", caughtUp)]);
  equal(readableAtMs.length, committedAtMs.length);
  return committedAtMs.map((ms, index) => (readableAtMs[index] - ms) / 1000);
}

await withServers(flags, async (servers) => {
  const { folder, program, url } = servers;
  const pgbench = (...args) => measure(program("pgbench"), [...args, url], { cwd: folder });
  const scale = Math.ceil(flags.rows / ROWS_PER_SCALE);
  const title = `pgbench for ${flags.seconds} s on ${count(scale * ROWS_PER_SCALE, "account")}, with commit_interval: 1s`;
  printHeading(title, servers.description, count(CLIENTS, "client"));
  await pgbench("--initialize", `--scale=${scale}`);
  const lake = newLake(servers, {}, { commit_interval: "1s" });
  const address = await lake.start();
  await lake.call("wait", "--timeout", "1h");

  const pace = [`--client=${CLIENTS}`, `--time=${flags.seconds}`, ...(flags.rate ? [`--rate=${flags.rate}`] : [])];
  const load = () => pgbench("--no-vacuum", "--log", ...pace).then(() => commitTimesMs(folder));
  let delays;
  const cost = await measureServer(lake.pid(), async () => {
    delays = await underLoad(address, load);
  });
  await (await describeSource(servers)).check(lake.query);

  const { median, p99, most } = percentiles(delays);
  const perSecond = Math.round(delays.length / flags.seconds);
  const coreShare = cost.cpuSeconds / cost.seconds;
  console.log(`  ${count(perSecond, "transaction")} a second; Lake took ${(100 * coreShare).toFixed(0)}% of a core`);
  console.log(`  Readable after ${median.toFixed(2)} s in the median, and ${most.toFixed(2)} s at most`);
  printTarget(`99% within ${p99.toFixed(2)} s, of at most ${MOST_SECONDS} s`, p99 <= MOST_SECONDS);
  printMemoryTarget(cost.peakBytes);
  saveFigures(flags, "live", { perSecond, delaySeconds: { median, p99, most }, coreShare, peakBytes: cost.peakBytes });
});
