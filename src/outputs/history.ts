import { ancestry, findSnapshot, type Snapshot, type TableMetadata } from "../format/index.js";
import type { Cursor, Sending } from "./state.js";

const lines = new WeakMap<TableMetadata, readonly Snapshot[]>();

/** Main's snapshots, oldest first. */
export function mainLine(metadata: TableMetadata): readonly Snapshot[] {
  const line = lines.get(metadata) ?? ancestry(metadata, metadata["current-snapshot-id"]).reverse();
  lines.set(metadata, line);
  return line;
}

export function snapshotOf(metadata: TableMetadata, id: string | undefined): Snapshot | undefined {
  return id === undefined ? undefined : findSnapshot(metadata, BigInt(id));
}

export function idOf(snapshot: Snapshot | undefined): string | undefined {
  return snapshot && String(snapshot["snapshot-id"]);
}

/** False after a rollback, and where snapshots between the two have expired. */
export function followsCursor(snapshot: Snapshot, cursor: Pick<Cursor, "snapshotId">): boolean {
  return snapshot["parent-snapshot-id"]?.toString() === cursor.snapshotId;
}

/** The snapshots that the cursor has yet to pass, oldest first. */
export function waitingSnapshots(
  metadata: TableMetadata,
  { snapshotId, sequence }: Pick<Cursor, "snapshotId" | "sequence">,
): readonly Snapshot[] {
  const line = mainLine(metadata);
  if (snapshotId === undefined) return line;
  const id = BigInt(snapshotId);
  const at = line.findLastIndex((snapshot) => snapshot["snapshot-id"] === id);
  if (at >= 0) return line.slice(at + 1);
  const newer = line.filter((snapshot) => (snapshot["sequence-number"] ?? 0) > sequence);
  return newer.length > 0 ? newer : line.slice(-1);
}

export function isCompaction(snapshot: Snapshot): boolean {
  return snapshot.summary?.operation === "replace";
}

/** Whether a copy or a TRUNCATE left none of the earlier files. */
export function replacesAllRows({ summary }: Snapshot): boolean {
  return summary?.["lake.cause"] !== undefined && summary["total-data-files"] === (summary["added-data-files"] ?? "0");
}

/** The source's LSN, which only a mirror's own snapshots have. */
export function positionOf(snapshot: Snapshot | undefined): bigint | undefined {
  const [, high, low] = /^([\dA-F]{1,8})\/([\dA-F]{1,8})$/i.exec(snapshot?.summary?.["lake.position"] ?? "") ?? [];
  return high === undefined ? undefined : (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

/** The latest LSN as of the snapshot. Where that has not risen, as for a write by SQL, one more than the last version. */
export function versionAt(metadata: TableMetadata, snapshot: Snapshot | undefined, last: string): string {
  const line = mainLine(metadata);
  const earlier = line.slice(0, snapshot ? line.lastIndexOf(snapshot) + 1 : 0);
  const position = positionOf(snapshot) ?? positionOf(earlier.findLast((each) => positionOf(each) !== undefined)) ?? 0n;
  return String(position > BigInt(last) ? position : BigInt(last) + 1n);
}

/** The part of a cursor that says: all up to this snapshot is done. */
export function passed(
  snapshot: Snapshot | undefined,
  version: string,
): Pick<Cursor, "snapshotId" | "sequence" | "version" | "sending"> {
  return { snapshotId: idOf(snapshot), sequence: snapshot?.["sequence-number"] ?? 0, version, sending: undefined };
}

export function sendingOf(
  metadata: TableMetadata,
  snapshot: Snapshot | undefined,
  lastVersion: string,
  whole?: Sending["whole"],
): Sending {
  const sinceMs = snapshot && !whole ? snapshot["timestamp-ms"] : Date.now();
  return {
    snapshotId: idOf(snapshot),
    version: versionAt(metadata, snapshot, lastVersion),
    sinceMs,
    whole,
    sentRows: 0,
  };
}
