// The files of a first copy, against those that DuckDB writes of the same rows: their size, and DuckDB's scan of them.
import { join } from "node:path";
import { duckDb, parquet, quoted } from "./support/duckdb.mjs";
import { readFlags } from "./support/flags.mjs";
import { bytesOf, newLake } from "./support/lake.mjs";
import { count } from "./support/plumbing.mjs";
import { median, megabytes, printHeading, printTable, printTarget, saveFigures, spread } from "./support/report.mjs";
import { withSource } from "./support/source.mjs";
import { WORKLOADS } from "./workloads/index.mjs";

const MOST_RATIO = 1.1;
const SCANS = {
  "every column": "SELECT bit_xor(hash(COLUMNS(*))) FROM $files",
  "an aggregate": "SELECT status, count(*), sum(amount), max(placed_at) FROM $files GROUP BY status",
};

// This DuckDB has no S3 extension, and the files would be the same there.
const flags = { ...readFlags({}), minio: false };
const workload = WORKLOADS.mixed(flags);

await withSource(flags, workload, async (servers, source) => {
  printHeading(`The files of ${count(workload.rows, "row")} of ${workload.title}`, servers.description);
  const lake = newLake(servers);
  await lake.call("sync");
  const writers = [{ name: "Lake", files: lake.files(/^warehouse\/.*orders.*\.parquet$/) }];
  for (const codec of ["zstd", "snappy"]) {
    const file = join(servers.folder, `${codec}.parquet`);
    await duckDb(`COPY (FROM ${parquet(writers[0].files)}) TO ${quoted(file)} (COMPRESSION ${codec})`);
    writers.push({ name: `DuckDB, ${codec}`, files: [file] });
  }
  for (const { files } of writers) await source.check(duckDb, () => parquet(files));

  const noTimes = () => Object.fromEntries(Object.keys(SCANS).map((scan) => [scan, []]));
  const results = writers.map(({ name, files }) => ({ name, bytes: bytesOf(files), scanMs: noTimes() }));
  for (let round = 0; round < flags.repeats; round++)
    for (const [scan, sql] of Object.entries(SCANS))
      for (const [index, { files }] of writers.entries()) {
        const startMs = performance.now();
        await duckDb(sql.replace("$files", () => parquet(files)));
        results[index].scanMs[scan].push(performance.now() - startMs);
      }

  printTable([
    ["written by", "size", ...Object.keys(SCANS).map((scan) => `${scan}, ms`)],
    ...results.map(({ name, bytes, scanMs }) => [
      name,
      megabytes(bytes),
      ...Object.values(scanMs).map((ms) => spread(ms, 0)),
    ]),
  ]);
  const [ours, theirs] = results;
  const within = (what, ratio) =>
    printTarget(`${what} ${ratio.toFixed(2)}× that of DuckDB's zstd, of at most ${MOST_RATIO}×`, ratio <= MOST_RATIO);
  within("The size is", ours.bytes / theirs.bytes);
  for (const scan of Object.keys(SCANS))
    within(`The time for ${scan} is`, median(ours.scanMs[scan]) / median(theirs.scanMs[scan]));
  saveFigures(flags, "files", { writers: results });
});
