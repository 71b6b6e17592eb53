import type { StoredTable } from "../catalog/index.js";
import { type Snapshot, sameJson } from "../format/index.js";
import { followsCursor, isCompaction, mainLine, positionOf, snapshotOf, waitingSnapshots } from "./history.js";
import { type Layout, layoutOf } from "./layout.js";
import type { Cursor, ParkedRow } from "./state.js";

/** The next thing that an output has to do for a table. `snapshot` is the change that it belongs to. */
export type Step = { readonly snapshot: Snapshot | undefined } & (
  | { readonly kind: "describe"; readonly layout: Layout }
  /** A compaction, which changes no row. */
  | { readonly kind: "pass" }
  | { readonly kind: "begin"; readonly snapshot: Snapshot }
  /** The next page of the change that the cursor is sending. */
  | { readonly kind: "page" }
  /** Another try at a row that is parked. */
  | { readonly kind: "resend"; readonly row: ParkedRow }
  /** What is needed to work out the next change has expired, or was purged. */
  | { readonly kind: "gap" }
);

/** `followsMoves` is for a receiver that knows rows by their place in a file, to which a compaction is a change. */
export function nextStep(table: StoredTable, cursor: Cursor, followsMoves: boolean): Step | undefined {
  const { metadata } = table;
  const { sending, snapshotId } = cursor;
  const isLost = (id: string | undefined): boolean => id !== undefined && !snapshotOf(metadata, id);
  const [snapshot] = waitingSnapshots(metadata, cursor);
  // A receiver that is to get all rows, and has had none, gets today's: not a column that has been dropped since.
  if (sending && !cursor.layout)
    return { kind: "describe", layout: layoutOf(table, undefined, undefined), snapshot: mainLine(metadata).at(-1) };
  if (sending) {
    if (isLost(sending.snapshotId) || (!sending.whole && isLost(snapshotId))) return { kind: "gap", snapshot };
    return { kind: "page", snapshot: snapshotOf(metadata, sending.snapshotId) };
  }
  if (snapshot && isCompaction(snapshot) && followsCursor(snapshot, cursor) && !followsMoves)
    return { kind: "pass", snapshot };
  if (isLost(snapshotId) || (snapshotId && mainLine(metadata).length === 0)) return { kind: "gap", snapshot };
  if (cursor.parked?.some((row) => isLost(row.snapshotId)))
    return { kind: "gap", snapshot: snapshotOf(metadata, snapshotId) };
  const layout = layoutOf(table, snapshot, cursor.layout);
  if (!sameJson(layout, cursor.layout)) return { kind: "describe", layout, snapshot };
  return snapshot && { kind: "begin", snapshot };
}

export interface Turn {
  readonly table: StoredTable;
  readonly step: Step;
  /** The IDs of the fields to leave out of all that is sent. */
  readonly withheld: readonly number[];
}

export function timeOf({ table, step }: Pick<Turn, "table" | "step">): number {
  return step.snapshot?.["timestamp-ms"] ?? table.metadata["last-updated-ms"];
}

/** The turn that has waited longest. Among the tables of one mirror the LSN decides, since clocks may disagree. */
export function earliest<T extends Turn>(turns: readonly T[]): T | undefined {
  let first = turns[0];
  if (!first) return undefined;
  for (const turn of turns) if (timeOf(turn) < timeOf(first)) first = turn;
  const mirror = first.table.model.mirror?.mirror;
  let lowest = positionOf(first.step.snapshot);
  for (const turn of turns) {
    const position = turn.table.model.mirror?.mirror === mirror ? positionOf(turn.step.snapshot) : undefined;
    if (position !== undefined && lowest !== undefined && position < lowest) [first, lowest] = [turn, position];
  }
  return first;
}
