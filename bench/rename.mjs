// How long after a column is renamed in a large table a reader of the REST catalog sees the new name.
import { equal, ok } from "node:assert/strict";
import { readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { withSource } from "./support/source.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const MOST_SECONDS = 1;

async function loadTable(address) {
  const { metadata } = await (await fetch(`${address}/v1/namespaces/public/tables/orders`)).json();
  const schema = metadata.schemas.find((each) => each["schema-id"] === metadata["current-schema-id"]);
  return { names: schema.fields.map((field) => field.name), snapshots: metadata.snapshots };
}

/** Those of maintenance do not count. */
function filesAddedSince(sequence, snapshots) {
  return snapshots
    .filter((snapshot) => snapshot["sequence-number"] > sequence && snapshot.summary.operation !== "replace")
    .reduce((sum, { summary }) => sum + Number(summary["added-data-files"] ?? 0), 0);
}

const { rows, repeats, ...flags } = readFlags({ rows: 10_000_000 });
await withSource(flags, WORKLOADS.mixed({ rows }), async (servers) => {
  printHeading(`Renaming a column of ${count(rows, "row")}`, servers.description, count(repeats, "round"));
  const [{ total }] = await servers.sql("SELECT sum(amount)::text AS total FROM orders");
  const lake = newLake(servers);
  const address = await lake.start();
  await lake.call("wait", "--timeout", "1h");
  const sequence = Math.max(...(await loadTable(address)).snapshots.map((snapshot) => snapshot["sequence-number"]));

  const seconds = [];
  for (let round = 1, name = "amount"; round <= repeats; round++) {
    await servers.sql(`ALTER TABLE orders RENAME COLUMN ${name} TO amount_${round}`);
    name = `amount_${round}`;
    const startMs = performance.now();
    await lake.call("wait");
    ok((await loadTable(address)).names.includes(name));
    seconds.push((performance.now() - startMs) / 1000);
    const { stdout } = await lake.call("sql", "--format", "json", `SELECT sum(${name})::text AS total FROM orders`);
    equal(JSON.parse(stdout)[0].total, total);
  }
  const files = filesAddedSince(sequence, (await loadTable(address)).snapshots);
  console.log(`  \`lake wait\` as a whole process, then loading the table: ${spread(seconds)} s`);
  printTarget(`Within ${MOST_SECONDS} s`, median(seconds) <= MOST_SECONDS);
  printTarget(`${count(files, "data file")} written`, files === 0);
});
