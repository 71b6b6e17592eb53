// What `lake run` costs while many tables stand still.

import { isTiny, readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count, sleep } from "./support/plumbing.mjs";
import { cpuSecondsOf, peakBytesOf } from "./support/process.mjs";
import { printHeading, printMemoryTarget, printTarget, saveFigures } from "./support/report.mjs";
import { get } from "./support/rest.mjs";
import { withSource } from "./support/source.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const MOST_CORE_SHARE = 0.01;
/** Until the copy's rows of `_lake.commits` are written, and maintenance has had its first look. */
const SETTLE_MS = isTiny ? 0 : 40_000;

const flags = readFlags({ seconds: 120 });
const workload = WORKLOADS.tables(flags);

/** Of every table, Lake's own included. */
async function snapshotsSince(address, sinceMs) {
  let snapshots = 0;
  for (const [namespace] of (await get(address, "namespaces")).namespaces)
    for (const { name } of (await get(address, `namespaces/${namespace}/tables`)).identifiers) {
      const { metadata } = await get(address, `namespaces/${namespace}/tables/${name}`);
      snapshots += metadata.snapshots.filter((snapshot) => snapshot["timestamp-ms"] >= sinceMs).length;
    }
  return snapshots;
}

await withSource(flags, workload, async (servers, source) => {
  printHeading(`Idle for ${flags.seconds} s with ${workload.title}`, servers.description);
  const lake = newLake(servers);
  const address = await lake.start();
  await lake.call("wait", "--timeout", "1h");
  await sleep(SETTLE_MS);

  const cpuSeconds = () => [lake.pid(), servers.postmaster].map(cpuSecondsOf);
  const [before, startMs] = [cpuSeconds(), Date.now()];
  await sleep(flags.seconds * 1000);
  const [coreShare, postgresCoreShare] = cpuSeconds().map(
    (seconds, index) => (seconds - before[index]) / flags.seconds,
  );
  const peakBytes = peakBytesOf(lake.pid());
  const snapshots = await snapshotsSince(address, startMs);
  await source.check(lake.query);

  const percent = (share) => `${(100 * share).toFixed(2)}%`;
  console.log(`  Postgres took ${percent(postgresCoreShare)} of a core`);
  printTarget(`Lake took ${percent(coreShare)} of a core, of under 1%`, coreShare < MOST_CORE_SHARE);
  printTarget(`${count(snapshots, "new snapshot")}`, snapshots === 0);
  printMemoryTarget(peakBytes);
  saveFigures(flags, "idle", { coreShare, postgresCoreShare, snapshots, peakBytes });
});
