import { ancestry, findRef, type Snapshot, type SnapshotRef, type TableMetadata } from "../format/index.js";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** A table that is truncated every minute must not collect thousands of tags. */
const MAX_EVENT_TAGS = 24;
const EVENT_TAG = /^lake-before-(?:copy|truncate)-(.+)$/;

interface Point {
  readonly name: string;
  readonly untilMs: number;
}

export function isRestorePoint(ref: string): boolean {
  return /^lake-(?:hourly|daily|before-copy|before-truncate)-\d{4}-/.test(ref);
}

/** `2026-03-01T09-30-00`, cut to a length. */
function stamp(timeMs: number, length: number): string {
  return new Date(timeMs).toISOString().slice(0, length).replaceAll(":", "-");
}

/** What a snapshot is worth keeping as, now that `next` has replaced it. */
function pointsAt(snapshot: Snapshot, next: Snapshot): Point[] {
  const [fromMs, untilMs] = [snapshot["timestamp-ms"], next["timestamp-ms"]];
  const [hourMs, dayMs] = [untilMs - (untilMs % HOUR_MS), untilMs - (untilMs % DAY_MS)];
  const cause = next.summary?.["lake.cause"];
  const isEvent = cause === "copy" || cause === "truncate";
  return [
    ...(fromMs < hourMs ? [{ name: `lake-hourly-${stamp(hourMs, 13)}`, untilMs: hourMs + DAY_MS }] : []),
    ...(fromMs < dayMs ? [{ name: `lake-daily-${stamp(dayMs, 10)}`, untilMs: dayMs + 7 * DAY_MS }] : []),
    ...(isEvent ? [{ name: `lake-before-${cause}-${stamp(untilMs, 23)}`, untilMs: untilMs + 7 * DAY_MS }] : []),
  ];
}

/**
 * The tags to add and to drop. They follow from main's history alone, so they are the same whenever this runs, as long
 * as it runs before expiry. A table that does not change gets none. Each carries its age limit, as Iceberg counts it.
 */
export function restorePoints(
  metadata: TableMetadata,
  nowMs: number,
): { added: Map<string, SnapshotRef>; dropped: string[] } {
  const added = new Map<string, SnapshotRef>();
  const line = ancestry(metadata, metadata["current-snapshot-id"]);
  for (const [index, snapshot] of line.slice(1).entries()) {
    for (const { name, untilMs } of pointsAt(snapshot, line[index]!)) {
      if (untilMs <= nowMs || findRef(metadata, name)) continue;
      const maxAgeMs = Math.max(1, untilMs - snapshot["timestamp-ms"]);
      added.set(name, { type: "tag", "snapshot-id": snapshot["snapshot-id"], "max-ref-age-ms": maxAgeMs });
    }
  }
  const timeOf = (name: string): string => EVENT_TAG.exec(name)?.[1] ?? "";
  const events = [...Object.keys(metadata.refs), ...added.keys()].filter(timeOf);
  const surplus = events.sort((a, b) => (timeOf(a) > timeOf(b) ? -1 : 1)).slice(MAX_EVENT_TAGS);
  return { added, dropped: surplus.filter((name) => !added.delete(name)) };
}
