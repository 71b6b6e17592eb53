import { type Column, HASH_WORDS, hashRows } from "../../columns/index.js";
import { type Cells, type Input, RowChangeReader, UNCHANGED_CELL } from "../../postgres/index.js";
import { forEachFrame } from "./change-log.js";

export const NONE = -1;

/** Where a column's values are: at a place in each row or, if the rows are older than the column, in one constant cell. */
export type CellSource = number | readonly [start: number, length: number];

export interface ChangeRun {
  readonly input: Input;
  /** The first bytes of `input`. Constants follow them. */
  readonly frames: Uint8Array;
  readonly changeCount: number;
  readonly valuesPerRow: number;
  readonly columns: readonly CellSource[];
  /** The columns that identify a row. */
  readonly identity: readonly CellSource[];
  /**
   * Under `soft_delete`, a delete also adds its row again, with the flag's cell in the flag's column. If the identity is a
   * key, a later row with that key takes the place of the deleted one.
   */
  readonly tombstones?: { readonly column: number; readonly flag: CellSource; readonly keyed: boolean } | undefined;
  readonly traced?: boolean | undefined;
  decodeIdentity(cells: Cells): Column[];
}

/** What each change of a run did, before any was netted. The lists have an entry for each change, which may be -1. */
export interface Trace {
  /** Every row that was added, with the unchanged values that an earlier one of them has. */
  readonly versions: Cells;
  readonly rekeyed: Uint8Array;
  readonly identities: Cells;
  /** The version that it added. A soft delete adds none. */
  readonly added: Int32Array;
  /** The identity that it removed. */
  readonly removed: Int32Array;
  /** The version that it removed. */
  readonly earlier: Int32Array;
  /** The removal from the table, by itself or by an earlier change, that its row goes back to. */
  readonly removal: Int32Array;
}

/** What a run of changes comes to. A row that it both adds and removes is in neither part, and is never decoded. */
export interface NetChanges {
  /** The hashed identity of each row to remove from the table. */
  readonly removals: Uint32Array;
  /** The same of each removal that the run itself satisfied. */
  readonly cancelled: Uint32Array;
  /** One of those had more than one row to choose from. */
  readonly choseAmongTwins: boolean;
  readonly additions: Cells;
  /** For each addition, the removal that it is an update of, or -1. Its unchanged values are that row's. */
  readonly origins: Int32Array;
  /** For each addition, 1 if an update gave it another key. */
  readonly rekeyed: Uint8Array;
  readonly trace?: Trace | undefined;
}

function gather(sources: readonly CellSource[], cells: Int32Array, into: Int32Array, row: number): void {
  let at = row * sources.length * 2;
  for (const source of sources) {
    into[at++] = typeof source === "number" ? cells[2 * source]! : source[0];
    into[at++] = typeof source === "number" ? cells[2 * source + 1]! : source[1];
  }
}

/** The added rows that are still there, by identity. Twins, which a table without a key can have, form a stack. */
export class AddedRows {
  private readonly hashes: Uint32Array;
  private readonly identities: Int32Array;
  private readonly tops: Int32Array;
  private readonly below: Int32Array;

  constructor(hashes: Uint32Array, addedCount: number) {
    const slotCount = 2 ** Math.ceil(Math.log2(2 * (hashes.length / HASH_WORDS) + 1));
    this.hashes = hashes;
    this.identities = new Int32Array(slotCount).fill(NONE);
    this.tops = new Int32Array(slotCount).fill(NONE);
    this.below = new Int32Array(addedCount);
  }

  push(identity: number, row: number): void {
    const slot = this.slotOf(identity);
    this.below[row] = this.tops[slot]!;
    this.tops[slot] = row;
  }

  pop(identity: number): number {
    const slot = this.slotOf(identity);
    const row = this.tops[slot]!;
    if (row !== NONE) this.tops[slot] = this.below[row]!;
    return row;
  }

  hadTwin(row: number): boolean {
    return this.below[row] !== NONE;
  }

  private slotOf(identity: number): number {
    const { hashes, identities } = this;
    const mask = identities.length - 1;
    const at = identity * HASH_WORDS;
    for (let slot = hashes[at]! & mask; ; slot = (slot + 1) & mask) {
      if (identities[slot] === NONE) identities[slot] = identity;
      const other = identities[slot]! * HASH_WORDS;
      if (hashes[other] === hashes[at] && hashes[other + 1] === hashes[at + 1] && hashes[other + 2] === hashes[at + 2])
        return slot;
    }
  }
}

/** Each row that the run inserts, though it may delete it again, or else each version of each row that it names. */
export function rowsIn(run: ChangeRun, columns: readonly CellSource[], which: "inserted" | "named"): Cells {
  const places = new Int32Array(run.changeCount * (which === "named" ? 2 : 1) * columns.length * 2);
  const reader = new RowChangeReader(run.input.bytes, run.valuesPerRow);
  let rowCount = 0;
  forEachFrame(run.frames, (start, end) => {
    reader.read(start, end);
    if (which === "named" && reader.hasOld) gather(columns, reader.oldCells, places, rowCount++);
    if (which === "named" ? reader.hasNew : !reader.removes) gather(columns, reader.newCells, places, rowCount++);
  });
  return { input: run.input, places, columnCount: columns.length, rowCount };
}

export function netChanges(run: ChangeRun): NetChanges {
  const { input, changeCount, columns, identity, tombstones } = run;
  const deletedRow = columns.map(
    (source, at): CellSource =>
      at === tombstones?.column ? tombstones.flag : typeof source === "number" ? [0, UNCHANGED_CELL] : source,
  );
  const rekeyed = new Uint8Array(changeCount);
  const isTombstone = new Uint8Array(changeCount);
  const stride = columns.length * 2;
  const places = new Int32Array(changeCount * stride);
  const identityPlaces = new Int32Array(changeCount * 2 * identity.length * 2);
  // For each change, the identity that it removes and the one that it adds.
  const removes = new Int32Array(changeCount).fill(NONE);
  const adds = new Int32Array(changeCount).fill(NONE);
  const reader = new RowChangeReader(input.bytes, run.valuesPerRow);
  let [change, addedCount, identityCount, removesAny] = [0, 0, 0, false];
  forEachFrame(run.frames, (start, end) => {
    reader.read(start, end);
    if (reader.hasOld) gather(identity, reader.oldCells, identityPlaces, identityCount++);
    if (reader.removes) removes[change] = reader.hasOld ? identityCount - 1 : identityCount;
    if (reader.hasNew) {
      adds[change] = identityCount;
      if (reader.hasOld) rekeyed[addedCount] = 1;
      gather(identity, reader.newCells, identityPlaces, identityCount++);
      gather(columns, reader.newCells, places, addedCount++);
    } else if (tombstones) {
      adds[change] = removes[change]!;
      isTombstone[change] = 1;
      gather(deletedRow, reader.oldCells, places, addedCount++);
    }
    removesAny ||= reader.removes;
    change++;
  });
  const origins = new Int32Array(addedCount).fill(NONE);
  const additions = { input, places, columnCount: columns.length, rowCount: addedCount };
  if (!removesAny && !run.traced)
    return {
      removals: new Uint32Array(0),
      cancelled: new Uint32Array(0),
      choseAmongTwins: false,
      additions,
      origins,
      rekeyed,
    };

  const identities = { input, places: identityPlaces, columnCount: identity.length, rowCount: identityCount };
  const hashes = hashRows(run.decodeIdentity(identities), identityCount);
  const list = (): Int32Array => new Int32Array(changeCount).fill(NONE);
  const steps = run.traced ? { added: list(), earlier: list(), removal: list() } : undefined;
  const added = new AddedRows(hashes, addedCount);
  const buried = tombstones?.keyed ? new AddedRows(hashes, addedCount) : undefined;
  const superseded = new Uint8Array(addedCount);
  const removals = new Uint32Array(changeCount * HASH_WORDS);
  // Removals fill the array from its start, and cancelled ones from its end.
  let [removalCount, cancelledFrom, choseAmongTwins, row] = [0, changeCount, false, 0];
  const note = (identity: number, place: number): void => {
    for (let word = 0; word < HASH_WORDS; word++)
      removals[place * HASH_WORDS + word] = hashes[identity * HASH_WORDS + word]!;
  };
  for (change = 0; change < changeCount; change++) {
    const removed = removes[change]!;
    const earlier = removed === NONE ? NONE : added.pop(removed);
    let origin = NONE;
    if (earlier !== NONE) {
      superseded[earlier] = 1;
      origin = origins[earlier]!;
      note(removed, --cancelledFrom);
      choseAmongTwins ||= added.hadTwin(earlier);
    } else if (removed !== NONE) {
      origin = removalCount++;
      note(removed, origin);
    }
    if (steps) {
      steps.earlier[change] = earlier;
      steps.removal[change] = origin;
      if (adds[change] !== NONE && !isTombstone[change]) steps.added[change] = row;
    }
    if (adds[change] === NONE) continue;
    for (let cell = 0; earlier !== NONE && cell < stride; cell += 2) {
      if (places[row * stride + cell + 1] !== UNCHANGED_CELL) continue;
      places.copyWithin(row * stride + cell, earlier * stride + cell, earlier * stride + cell + 2);
    }
    origins[row] = origin;
    if (earlier !== NONE && rekeyed[earlier]) rekeyed[row] = 1;
    const revived = buried?.pop(adds[change]!) ?? NONE;
    if (revived !== NONE) superseded[revived] = 1;
    (isTombstone[change] ? buried : added)?.push(adds[change]!, row);
    row++;
  }

  const trace = steps && {
    ...steps,
    versions: { ...additions, places: places.slice(0, addedCount * stride) },
    rekeyed: rekeyed.slice(),
    identities,
    removed: removes,
  };
  let rowCount = 0;
  for (row = 0; row < addedCount; row++) {
    if (superseded[row]) continue;
    for (let cell = 0; row > rowCount && cell < stride; cell++)
      places[rowCount * stride + cell] = places[row * stride + cell]!;
    rekeyed[rowCount] = rekeyed[row]!;
    origins[rowCount++] = origins[row]!;
  }
  return {
    removals: removals.subarray(0, removalCount * HASH_WORDS),
    cancelled: removals.subarray(cancelledFrom * HASH_WORDS),
    choseAmongTwins,
    additions: { ...additions, rowCount },
    origins: origins.subarray(0, rowCount),
    rekeyed,
    trace,
  };
}
