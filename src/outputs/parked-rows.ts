import { LakeError } from "../base/index.js";
import type { Batch } from "../columns/index.js";
import type { Field, Snapshot, TableMetadata } from "../format/index.js";
import { type ChangeKind, openFile, planScan, readRowGroup, type TableReader } from "../reader/index.js";
import { snapshotOf } from "./history.js";
import type { ParkedRow, RowPlace } from "./state.js";

/** The one change that a receiver needs in place of a parked one and the row's next, by those two. */
const NET_CHANGES: Readonly<Record<ChangeKind, Partial<Record<ChangeKind, ChangeKind | "none">>>> = {
  inserted: { updated: "inserted", deleted: "none" },
  updated: { updated: "updated", deleted: "deleted" },
  deleted: { inserted: "updated" },
};

/** Undefined if the next change cannot be of the same row, as for a second insert of equal rows without a key. */
export function netChange(parked: ChangeKind, next: ChangeKind, hasKey: boolean): ChangeKind | "none" | undefined {
  const net = NET_CHANGES[parked][next];
  return net === "updated" && !hasKey ? "none" : net;
}

/** Those that the rows are read from, and that have not expired. */
export function snapshotsOfParked(metadata: TableMetadata, parked: readonly ParkedRow[]): Snapshot[] {
  return [...new Set(parked.map(({ snapshotId }) => snapshotId))].flatMap((id) => snapshotOf(metadata, id) ?? []);
}

/** A batch of the one row. */
export async function readRowAt(
  io: TableReader,
  metadata: TableMetadata,
  { snapshotId, path, position }: RowPlace,
  fields: readonly Field[],
): Promise<Batch> {
  if (fields.length === 0) return { fields, columns: [], length: 1 };
  const tasks = await planScan(io, metadata, snapshotOf(metadata, snapshotId));
  const task = tasks.find(({ file }) => file.path === path);
  if (!task) throw new LakeError("not-found", `The snapshot ${snapshotId} no longer has the file ${path}.`);
  const { rowGroups } = await openFile(io, task);
  const group = rowGroups.findLastIndex(({ firstRow }) => firstRow <= position);
  return readRowGroup(io, task, group, fields, Int32Array.of(position - (rowGroups[group]?.firstRow ?? 0)));
}
