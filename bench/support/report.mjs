import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { cpus, loadavg, totalmem } from "node:os";
import { isTiny } from "./flags.mjs";
import { alignedLines } from "./plumbing.mjs";

const MEMORY_TARGET_BYTES = 1e9;

/** What has been printed since the last heading. */
let section;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
}

/** The median, the 99th percentile and the most. */
export function percentiles(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return { median: median(sorted), p99: sorted[Math.ceil(0.99 * sorted.length) - 1], most: sorted.at(-1) };
}

/** The median, then the least and the most. */
export function spread(values, digits = 2) {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((v) =>
    v.toFixed(digits),
  );
  return values.length > 1 ? `${middle} (${least} to ${most})` : middle;
}

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(0)} MB`;

export function printHeading(title, ...setup) {
  const machine = `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const facts = [machine, `load ${loadavg()[0].toFixed(1)}`, `Node ${process.versions.node}`, ...setup];
  section = { title, machine, facts, targets: [] };
  console.log(`\n${title}\n${facts.join(", ")}`);
}

export function printTable(rows) {
  console.log(alignedLines(rows).join("\n"));
}

/** A missed target makes the benchmark exit 1. At a tiny size, start-up outweighs the work. */
export function printTarget(claim, isMet) {
  if (isTiny) return console.log(`  ${claim}: not judged`);
  console.log(`  ${claim}: target ${isMet ? "met" : "MISSED"}`);
  section?.targets.push({ claim, isMet });
  if (!isMet) process.exitCode = 1;
}

export function printMemoryTarget(peakBytes, who = "Lake") {
  printTarget(`${who} used ${megabytes(peakBytes)}, of at most 1 GB`, peakBytes <= MEMORY_TARGET_BYTES);
}

/** Puts the figures, with their heading and targets, under a key of the `--json` file. Its other keys stay. */
export function saveFigures({ json, minio }, name, figures) {
  if (!json) return;
  const saved = existsSync(json) ? JSON.parse(readFileSync(json, "utf8")) : {};
  saved[minio ? `${name}/minio` : name] = { ...section, flags: process.argv.slice(2).join(" "), ...figures };
  writeFileSync(json, `${JSON.stringify(saved, null, 2)}\n`);
}
