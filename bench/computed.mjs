// A backlog with two computed columns, against the same backlog without them.
import { equal } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { makeBacklog, withSource } from "./support/source.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const MOST_RATIO = 1.5;
const COMPUTE = { channel: "(details->>'channel')::int", cents: "(amount * 100)::bigint" };
const totalOf = ({ channel, cents }) => `SELECT (sum(${channel}) + sum(${cents}))::text AS total FROM orders`;

const { rows, changes, repeats, ...flags } = readFlags({ rows: 1_000_000, changes: 1_000_000 });
const workload = WORKLOADS.mixed({ rows, changes });
const seconds = { plain: [], computed: [] };
for (let round = 0; round < repeats; round++) {
  await withSource(flags, workload, async (servers) => {
    if (round === 0)
      printHeading(
        `${count(changes, "change")} of ${count(rows, "row")}`,
        servers.description,
        count(repeats, "round"),
      );
    const lakes = Object.entries({
      plain: newLake(servers),
      computed: newLake(servers, {}, { tables: [{ from: "public.orders", compute: COMPUTE }] }),
    });
    for (const [, lake] of lakes) await lake.call("sync");
    await makeBacklog(servers, workload);
    // Whichever goes first pays for reading the log from disk.
    for (const [name, lake] of round % 2 === 0 ? lakes : lakes.toReversed()) {
      const startMs = performance.now();
      await lake.call("sync");
      seconds[name].push((performance.now() - startMs) / 1000);
      const [{ total }] = await lake.query(
        totalOf(name === "plain" ? COMPUTE : { channel: "channel", cents: "cents" }),
      );
      equal(total, (await servers.sql(totalOf(COMPUTE)))[0].total);
    }
  });
}
const ratio = median(seconds.computed) / median(seconds.plain);
console.log(`  Without computed columns: ${spread(seconds.plain)} s\n  With two: ${spread(seconds.computed)} s`);
printTarget(`${ratio.toFixed(2)} times as long, of at most ${MOST_RATIO}`, ratio <= MOST_RATIO);
