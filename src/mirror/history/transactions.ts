import { hashRows } from "../../columns/index.js";
import { type Cells, UNCHANGED_CELL } from "../../postgres/index.js";
import { Additions } from "../apply/additions.js";
import { decodeCells, requireFit, selectCells } from "../apply/cells.js";
import { forEachFrame } from "../apply/change-log.js";
import { AddedRows, NONE } from "../apply/net-changes.js";
import type { AppliedRun } from "../apply/observer.js";
import type { MirroredColumn } from "../options/layout.js";
import { type Changes, DELETED, INSERTED, longColumn, UPDATED } from "./changes.js";
import type { Stamp, Stamps } from "./stamps.js";

/** What identifies a row in the history. Without a key, that is all of its columns. */
export interface RunKey {
  readonly columns: readonly MirroredColumn[];
  readonly isKey: boolean;
}

/**
 * By their places in the run, the changes that removed a row from before their transaction, or added one that outlasts
 * it.
 */
interface Lasting {
  readonly removing: number[];
  readonly adding: number[];
}

function stampsOf({ run }: AppliedRun, stamps: Stamps): Stamp[] {
  const byChange: Stamp[] = [];
  let lastXid: number | undefined;
  forEachFrame(run.frames, (_start, _end, xid) => {
    byChange.push(xid === lastXid ? byChange[byChange.length - 1]! : stamps.of(xid));
    lastXid = xid;
  });
  return byChange;
}

function lastingChanges({ trace }: AppliedRun, stamps: readonly Stamp[], matchOf: Int32Array): Lasting {
  const { added, earlier, removal } = trace;
  const addedBy = new Int32Array(trace.versions.rowCount);
  const isUndone = new Uint8Array(stamps.length);
  const removing: number[] = [];
  for (let change = 0; change < stamps.length; change++) {
    const adder = addedBy[earlier[change]!];
    if (adder !== undefined && stamps[adder] === stamps[change]) isUndone[adder] = 1;
    // Under `where`, or without an initial copy, a change can be of a row that the table never had.
    else if (adder !== undefined || (matchOf[removal[change]!] ?? NONE) !== NONE) removing.push(change);
    if (added[change] !== NONE) addedBy[added[change]!] = change;
  }
  const adding: number[] = [];
  for (let change = 0; change < stamps.length; change++)
    if (added[change] !== NONE && !isUndone[change]) adding.push(change);
  return { removing, adding };
}

/** The keys of the removed rows, and then of the added ones. What the stream left out is marked as unchanged. */
function keyCells({ trace, columns, identity }: AppliedRun, key: RunKey, { removing, adding }: Lasting): Cells {
  const { versions, identities } = trace;
  const [columnCount, rowCount] = [key.columns.length, removing.length + adding.length];
  const places = new Int32Array(2 * columnCount * rowCount);
  for (const [at, column] of key.columns.entries()) {
    const [inRow, inIdentity] = [columns.indexOf(column), identity.indexOf(column)];
    let to = 2 * at;
    const copy = (cells: Cells, row: number, place: number): void => {
      const from = 2 * (row * cells.columnCount + place);
      places[to] = row === NONE ? 0 : cells.places[from]!;
      places[to + 1] = row === NONE ? UNCHANGED_CELL : cells.places[from + 1]!;
      to += 2 * columnCount;
    };
    for (const change of removing) {
      if (inIdentity >= 0) copy(identities, trace.removed[change]!, inIdentity);
      else copy(versions, trace.earlier[change]!, inRow);
    }
    for (const change of adding) copy(versions, trace.added[change]!, inRow);
  }
  return { input: versions.input, places, columnCount, rowCount };
}

/** For each of the keys, 1 if its transaction has both removed and added it. */
function pairUp(keys: Cells, key: RunKey, { removing, adding }: Lasting, stamps: readonly Stamp[]): Uint8Array {
  const isPaired = new Uint8Array(keys.rowCount);
  if (removing.length === 0 || adding.length === 0 || keys.places.includes(UNCHANGED_CELL)) return isPaired;
  const own = [...removing, ...adding].map((change) => stamps[change]!);
  const values = decodeCells(key.columns, keys).map(({ column }) => column);
  const removed = new AddedRows(hashRows([...values, longColumn("long", own, "seq")], keys.rowCount), removing.length);
  for (let row = 0; row < removing.length; row++) removed.push(row, row);
  for (let row = removing.length; row < keys.rowCount; row++) {
    const partner = removed.pop(row);
    if (partner !== NONE) [isPaired[row], isPaired[partner]] = [1, 1];
  }
  return isPaired;
}

/** What each transaction of the run did to each key, in whole rows. */
export async function* changesOf(applied: AppliedRun, key: RunKey, all: Stamps): AsyncIterable<Changes> {
  const { edit, trace, matches, run } = applied;
  const stamps = stampsOf(applied, all);
  const matchOf = new Int32Array(run.changeCount).fill(NONE);
  for (let match = 0; match < matches.length; match++) matchOf[matches.probe[match]!] = match;
  const lasting = lastingChanges(applied, stamps, matchOf);
  const { removing, adding } = lasting;
  const keys = keyCells(applied, key, lasting);
  const isPaired = pairUp(keys, key, lasting, stamps);

  async function* whole(
    { columns, complete }: Pick<AppliedRun, "columns" | "complete">,
    additions: Cells,
    changes: readonly number[],
    ops: readonly number[],
  ): AsyncIterable<Changes> {
    const [origins, rekeyed] = [new Int32Array(changes.length), new Uint8Array(changes.length)];
    for (let row = 0; row < changes.length; row++) {
      origins[row] = matchOf[trace.removal[changes[row]!]!] ?? NONE;
      rekeyed[row] = trace.rekeyed[trace.added[changes[row]!]!] ?? 0;
    }
    const decode = async (cells: Cells): Promise<ReturnType<typeof decodeCells>> => {
      const decoded = decodeCells(columns, cells);
      requireFit(columns, decoded);
      return decoded;
    };
    const terms = { edit, columns, carried: [], replaced: matches, hasCarried: () => false, decode, complete };
    for await (const { placeOf, ...rows } of new Additions({ additions, origins, rekeyed }, terms).batches()) {
      const changed = { rows, ops: new Int32Array(rows.length), stamps: new Array<Stamp>(rows.length) };
      for (let row = 0; row < rows.length; row++) {
        changed.ops[row] = ops[placeOf(row)]!;
        changed.stamps[row] = stamps[changes[placeOf(row)]!]!;
      }
      yield changed;
    }
  }

  const gone = [...removing.keys()].filter((row) => !isPaired[row]);
  yield* whole(
    { columns: key.columns, complete: undefined },
    selectCells(keys, gone),
    gone.map((row) => removing[row]!),
    gone.map(() => DELETED),
  );
  const isUpdate = (row: number): boolean => isPaired[removing.length + row] === 1;
  const come = [...adding.keys()].filter((row) => key.isKey || !isUpdate(row));
  yield* whole(
    applied,
    selectCells(
      trace.versions,
      come.map((row) => trace.added[adding[row]!]!),
    ),
    come.map((row) => adding[row]!),
    come.map((row) => (isUpdate(row) ? UPDATED : INSERTED)),
  );
}
