// What `lake rehearse` adds to a migration: psql under it, against psql alone on a twin database.
import { equal } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { alignedLines, count } from "./support/plumbing.mjs";
import { measure } from "./support/process.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { withServers } from "./support/servers.mjs";

const MOST_ADDED_SECONDS = 3;
const COLUMNS = `(id bigint PRIMARY KEY, ${Array.from({ length: 11 }, (_, i) => `c${i} ${i % 2 ? "text" : "int"}`)})`;

async function timed(action) {
  const startMs = performance.now();
  const { stdout } = await action();
  return { stdout, seconds: (performance.now() - startMs) / 1000 };
}

const { tables, repeats, ...flags } = readFlags({ tables: 500 });
await withServers(flags, async (servers) => {
  printHeading(`A rehearsal on ${count(tables, "table")}`, servers.description, count(repeats, "round"));
  await servers.sql("CREATE DATABASE twin");
  for (const sql of [await servers.connect("twin"), servers.sql]) {
    for (let n = 0; n < tables; n++) await sql(`CREATE TABLE t${n} ${COLUMNS}`);
  }
  const [lake, psql] = [newLake(servers), servers.program("psql")];
  const twinUrl = Object.assign(new URL(servers.url), { pathname: "/twin" }).href;

  const rows = [];
  const added = [];
  for (const altered of new Set([1, tables])) {
    const pairs = [];
    for (let round = 0; round < repeats; round++) {
      const statements = Array.from({ length: altered }, (_, n) => `ALTER TABLE t${n} ADD a_${altered}_${round} text`);
      const args = (url) => ["-Xq", url, "-c", statements.join(";")];
      const bare = await timed(() => measure(psql, args(twinUrl)));
      const rehearsed = await timed(() =>
        lake.call("rehearse", "--on", servers.url, "--format", "json", "--", psql, ...args(servers.url)),
      );
      equal(JSON.parse(rehearsed.stdout).changes.length, altered);
      pairs.push([bare.seconds, rehearsed.seconds]);
    }
    const differences = pairs.map(([bare, rehearsed]) => rehearsed - bare);
    const medians = [0, 1].map((side) => median(pairs.map((pair) => pair[side])).toFixed(2));
    rows.push([`it alters ${count(altered, "table")}`, ...medians, spread(differences)]);
    added.push(median(differences));
  }
  console.log(alignedLines([["median s", "without", "with", "added (least to most)"], ...rows]).join("\n"));
  printTarget(`Under ${MOST_ADDED_SECONDS} s added`, Math.max(...added) < MOST_ADDED_SECONDS);
});
