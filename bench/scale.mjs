// Does a small commit cost more in a table ten times as large? And how soon does a restarted Lake commit to that table?
import { deepStrictEqual } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { peakBytesOf } from "./support/process.mjs";
import {
  median,
  printHeading,
  printMemoryTarget,
  printTable,
  printTarget,
  saveFigures,
  spread,
} from "./support/report.mjs";
import { isPast, watchTable } from "./support/rest.mjs";
import { withSource } from "./support/source.mjs";
import { until } from "./support/until.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const UPDATES = 1000;
const MOST_RATIO = 1.5;
const MOST_RESTART_SECONDS = 5;
const POLL_MS = 3;
const TOTALS = `SELECT count(*)::text AS n, sum(amount)::text AS amount,
  (sum(id) FILTER (WHERE status = 'changed'))::text AS changed FROM orders`;

const flags = readFlags({ rows: 20_000_000, commits: 30 });

async function secondsOf(action) {
  const startMs = performance.now();
  await action();
  return (performance.now() - startMs) / 1000;
}

/** A running lake that has copied the source. */
async function mirrorOf(servers, rows) {
  const lake = newLake(servers, {}, { commit_interval: "10ms" });
  const { peakBytes: copyBytes } = await lake.call("sync");
  let orders = watchTable(await lake.start(), "orders");
  await lake.call("wait");
  let updated = 0;
  /** Gives a function that waits until the REST catalog shows the update. */
  async function update() {
    const [{ lsn }] = await servers.sql(`CALL update_rows(scattered(${updated}, ${UPDATES}, ${rows}, ${rows}, 0));
      SELECT pg_current_wal_insert_lsn() AS lsn`);
    updated += UPDATES;
    return () => until("a commit", async () => isPast(await orders(), lsn), POLL_MS);
  }
  return {
    rows,
    peakBytes: () => Math.max(copyBytes, peakBytesOf(lake.pid())),
    commitSeconds: async () => secondsOf(await update()),
    /** With the default commit interval, and an update that came while Lake was away. */
    async restartSeconds(signal) {
      await lake.stop(signal);
      lake.configure({}, {});
      const arrival = await update();
      return secondsOf(async () => {
        orders = watchTable(await lake.start(), "orders");
        await arrival();
      });
    },
    check: async () => deepStrictEqual(await lake.query(TOTALS), await servers.sql(TOTALS)),
  };
}

function withMirror(rows, action) {
  return withSource(flags, WORKLOADS.mixed({ rows }), async (servers) =>
    action(await mirrorOf(servers, rows), servers),
  );
}

async function compare(small, large, { description }) {
  const title = `Commits of ${count(UPDATES, "scattered update")}, and a restart`;
  printHeading(title, description, count(flags.commits, "commit"), count(flags.repeats, "restart"));
  const sizes = [];
  for (const mirror of [small, large])
    sizes.push({ rows: mirror.rows, firstSeconds: await mirror.commitSeconds(), seconds: [] });
  for (let commit = 0; commit < flags.commits; commit++)
    for (const [index, mirror] of [small, large].entries()) sizes[index].seconds.push(await mirror.commitSeconds());
  const peakBytes = large.peakBytes();
  const restartSeconds = [];
  while (restartSeconds.length < flags.repeats) restartSeconds.push(await large.restartSeconds("SIGTERM"));
  const afterKillSeconds = await large.restartSeconds("SIGKILL");
  for (const mirror of [small, large]) await mirror.check();

  printTable([
    ["", "seconds, median (least to most)", "the first, which builds the key index"],
    ...sizes.map(({ rows, seconds, firstSeconds }) => [
      count(rows, "row"),
      spread(seconds, 3),
      firstSeconds.toFixed(3),
    ]),
  ]);
  console.log(
    `  From a start to its first commit: ${spread(restartSeconds)} s; ${afterKillSeconds.toFixed(2)} s after a kill`,
  );
  const ratio = median(sizes[1].seconds) / median(sizes[0].seconds);
  printTarget(`${ratio.toFixed(2)}× the time at ten times the rows, of at most ${MOST_RATIO}×`, ratio <= MOST_RATIO);
  printTarget(`A restart commits within ${MOST_RESTART_SECONDS} s`, median(restartSeconds) <= MOST_RESTART_SECONDS);
  printMemoryTarget(peakBytes);
  saveFigures(flags, "scale", { sizes, restartSeconds, afterKillSeconds, peakBytes });
}

await withMirror(Math.ceil(flags.rows / 10), (small) =>
  withMirror(flags.rows, (large, servers) => compare(small, large, servers)),
);
