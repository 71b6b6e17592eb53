import type { Catalog, StoredTable } from "../catalog/index.js";
import type { Snapshot } from "../format/index.js";
import type { OutputConfig, OutputsContext } from "./config.js";
import { followsCursor, idOf, isCompaction, passed, snapshotOf, waitingSnapshots } from "./history.js";
import { freshCursor } from "./starting-point.js";
import { type Cursor, type OutputRecord, OutputState } from "./state.js";
import { nextStep, timeOf } from "./step.js";
import { tableFilter } from "./table-filter.js";
import { allOutputs } from "./webhook/subscriptions.js";

interface Backlog {
  readonly commits: number;
  readonly sinceMs: number;
  /** The snapshots that delivery goes on from. */
  readonly needed: readonly bigint[];
}

function waitingSinceMs(table: StoredTable, cursor: Cursor, next: Snapshot | undefined, record: OutputRecord): number {
  if (cursor.sending) return cursor.sending.sinceMs;
  if (!next || followsCursor(waitingSnapshots(table.metadata, cursor)[0]!, cursor))
    return next?.["timestamp-ms"] ?? Date.now();
  // The first change has been merged with later ones. It came after the cursor, and has waited since the failure at most.
  const lastMs = snapshotOf(table.metadata, cursor.snapshotId)?.["timestamp-ms"] ?? 0;
  return Math.min(next["timestamp-ms"], Math.max(lastMs, record.failure?.sinceMs ?? Date.now()));
}

export function backlogOf(config: OutputConfig, record: OutputRecord, table: StoredTable, cursor: Cursor): Backlog {
  // An index is first filled from the table as it is by then, and needs none of its history.
  if (config.kind === "search" && !cursor.index) return { commits: 1, sinceMs: Date.now(), needed: [] };
  const { metadata } = table;
  const { snapshotId, sending } = cursor;
  const sent = snapshotOf(metadata, sending?.snapshotId);
  const waiting = waitingSnapshots(metadata, sent ? passed(sent, cursor.version) : cursor);
  const changes = waiting.filter((snapshot) => !isCompaction(snapshot)).length + Number(sending !== undefined);
  const step = nextStep(table, cursor, false);
  return {
    commits: Math.max(changes, Number(step !== undefined && step.kind !== "pass")),
    sinceMs: waitingSinceMs(
      table,
      cursor,
      waiting.find((snapshot) => !isCompaction(snapshot)),
      record,
    ),
    needed: [snapshotId, sending?.snapshotId, idOf(waiting[0])].flatMap((id) => (id === undefined ? [] : [BigInt(id)])),
  };
}

/** The snapshots of the table from which some output has yet to read on, and that expiry must therefore keep. */
export async function undeliveredSnapshots(
  context: Pick<OutputsContext, "catalog" | "configured">,
  table: StoredTable,
): Promise<bigint[]> {
  const kept = new Set<bigint>();
  for (const config of await allOutputs(context)) {
    const state = new OutputState(context.catalog, config.id);
    const [record, cursor] = [await state.record(), await state.cursor(table.uuid)];
    if (!record || !(cursor || tableFilter(config.tables)(table.name))) continue;
    const { sinceMs, needed } = backlogOf(config, record, table, cursor ?? freshCursor(table));
    const isRetained = (waitingSinceMs: number): boolean => Date.now() - waitingSinceMs <= config.retentionMs;
    if (isRetained(sinceMs)) for (const id of needed) kept.add(id);
    for (const row of cursor?.parked ?? []) if (isRetained(row.sinceMs)) kept.add(BigInt(row.snapshotId));
  }
  return [...kept];
}

export interface FollowedTable {
  readonly table: StoredTable;
  readonly cursor: Cursor;
}

export async function followedTables(
  catalog: Catalog,
  config: OutputConfig,
  cursors: ReadonlyMap<string, Cursor>,
): Promise<FollowedTable[]> {
  const isChosen = tableFilter(config.tables);
  const followed: FollowedTable[] = [];
  for (const entry of await catalog.allTables())
    if (cursors.has(entry.uuid) || isChosen(entry.name))
      followed.push({ table: await catalog.loadEntry(entry), cursor: cursors.get(entry.uuid) ?? freshCursor(entry) });
  return followed;
}

/** Whether the receiver has all that the lake had at that time, but for the rows that are parked. */
export async function hasTaken(catalog: Catalog, config: OutputConfig, atMs: number): Promise<boolean> {
  const state = new OutputState(catalog, config.id);
  const [record, cursors] = [await state.record(), await state.cursors()];
  const followed = await followedTables(catalog, config, cursors);
  const isDone = ({ table, cursor }: FollowedTable): boolean => {
    const step = nextStep(table, cursor, false);
    return !step || (!cursor.sending?.whole && cursor.layout !== undefined && timeOf({ table, step }) > atMs);
  };
  const isListed = new Set(followed.map(({ table }) => table.uuid));
  return (
    record?.notices.every((notice) => notice.atMs > atMs) === true &&
    [...cursors.keys()].every((uuid) => isListed.has(uuid)) &&
    followed.every(isDone)
  );
}
