import {
  type ConnectionPool,
  cellAt,
  cellsOf,
  DELETE,
  type Evaluated,
  type Expression,
  evaluate,
  INSERT,
  inShape,
  isFailureCell,
  NULL_CELL,
  RowChangeReader,
  rowMessage,
  type Shape,
  type StreamValue,
  UNCHANGED_CELL,
  UPDATE,
} from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import { type Computation, computationsOf, computedAttnums } from "../options/computations.js";
import { isComputed, TRUE } from "../options/lake-columns.js";
import { mappedColumns } from "../options/layout.js";
import { masked, type TableOptions, withholds } from "../options/options.js";
import {
  type Entry,
  FRAME_HEADER_BYTES,
  forEachFrame,
  type LoadedRows,
  type Rows,
  selectRows,
  spool,
} from "./change-log.js";
import { withComputed } from "./computed-rows.js";
import { type AskSource, asker } from "./conversion.js";
import { Obstacle } from "./obstacle.js";
import { bindExactly, type RowBinding, withComputedValues } from "./row-binding.js";

/** The class of SQLSTATEs that are about a statement, whatever the values. */
const UNSUITABLE = "42";

export interface ScreenTerms {
  readonly options: TableOptions;
  readonly partial: boolean;
  readonly maskKey: string | undefined;
}

interface Change {
  readonly xid: number;
  readonly removes: boolean;
  old: StreamValue[] | undefined;
  new: StreamValue[] | undefined;
}

function changesIn({ frames }: LoadedRows, { attnums }: RowBinding): Change[] {
  const bytes = Buffer.from(frames.buffer, frames.byteOffset, frames.length);
  const reader = new RowChangeReader(bytes, attnums.length);
  const valuesOf = (cells: Int32Array): StreamValue[] =>
    attnums.map((_, place) => {
      const [start, length] = [cells[2 * place]!, cells[2 * place + 1]!];
      return length === NULL_CELL || length === UNCHANGED_CELL ? length : bytes.subarray(start, start + length);
    });
  const changes: Change[] = [];
  forEachFrame(frames, (start, end, xid) => {
    reader.read(start, end);
    const [old, now] = [
      reader.hasOld ? valuesOf(reader.oldCells) : undefined,
      reader.hasNew ? valuesOf(reader.newCells) : undefined,
    ];
    changes.push({ xid, removes: reader.removes, old, new: now });
  });
  return changes;
}

function framed(xid: number, message: Buffer): Buffer[] {
  const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  header.writeUInt32LE(message.length, 0);
  header.writeUInt32LE(xid, 4);
  return [header, message];
}

/**
 * Computes the values that a table's changes lack, and then takes out what must reach no file: rows outside `where:`, and
 * excluded and masked values.
 */
export class Screen {
  private readonly source: ConnectionPool;
  private readonly terms: ScreenTerms;
  private readonly signal: AbortSignal;

  constructor(source: ConnectionPool, terms: ScreenTerms, signal: AbortSignal) {
    this.source = source;
    this.terms = terms;
    this.signal = signal;
  }

  /** `more` are computations beyond those of the options, and `also` further attnums that the rows are to have. */
  async rows(
    given: LoadedRows,
    sent: RowBinding,
    shape: Shape,
    more: readonly Computation[],
    also: readonly number[] = more.map(({ attnum }) => attnum),
  ): Promise<LoadedRows> {
    const { options, maskKey } = this.terms;
    const ask = asker(this.source, shape, this.signal);
    const rows = await this.computed(given, withComputedValues(sent, given.computed), shape, more, also);
    if (rows.screened || !withholds(options)) return rows;
    const binding = withComputedValues(sent, rows.computed);
    const changes = changesIn(rows, binding);
    const unjudged = options.where ? await this.filter(changes, rows, binding, options.where, shape, ask) : [];
    const columns = mappedColumns(shape, options);
    const treatments = binding.attnums.map((attnum) => columns.find(({ source }) => source.attnum === attnum));
    const treat = (value: StreamValue, place: number): StreamValue => {
      const column = treatments[place];
      if (!column) return isComputed({ attnum: binding.attnums[place]! }) ? value : NULL_CELL;
      if (!column.mask || typeof value === "number" || isFailureCell(value, 0, value.length)) return value;
      return masked(column.mask, maskKey, value);
    };
    const kept = changes.filter((change) => change.old ?? change.new);
    const parts = kept.flatMap((change) => {
      const kind = !change.new ? DELETE : change.removes && (change.old || !options.where) ? UPDATE : INSERT;
      return framed(change.xid, rowMessage(kind!, rows.relation, change.old?.map(treat), change.new?.map(treat)));
    });
    const frames = Buffer.concat(parts);
    return { ...rows, screened: true, count: kept.length, frames, ...(unjudged.length > 0 && { unjudged }) };
  }

  /**
   * Spools entries with their rows screened. Rows that fit none of the shapes known so far may hold anything anywhere, so
   * only their transactions' IDs are kept: if the table turns out to need them, it is copied instead.
   */
  spool(storage: Storage, url: string, entries: readonly Entry[], known: readonly Shape[]): Promise<Entry[]> {
    // Their columns may be excluded ones, and it is not known here whether a version needs them yet.
    const old = this.terms.options.oldColumns?.map(({ attnum }) => attnum);
    return spool(storage, url, entries, async (entry, index) => {
      const rows = await selectRows(storage, entry);
      if (!withholds(this.terms.options)) return rows;
      const announced = entries.slice(0, index).findLast((earlier) => earlier.kind === "shape")?.shape;
      const shape = (announced ? [announced] : known).find((candidate) => bindExactly(rows.relation, candidate));
      const screened =
        shape && (await this.rows(rows, bindExactly(rows.relation, shape)!, shape, [], old).catch(unlessOfTheTable));
      if (screened) return screened;
      const xids = new Set<number>();
      forEachFrame(rows.frames, (_start, _end, xid) => xids.add(xid));
      return {
        ...rows,
        withheld: true,
        count: xids.size,
        frames: Buffer.concat([...xids].flatMap((xid) => framed(xid, Buffer.alloc(0)))),
      };
    });
  }

  private async computed(
    rows: LoadedRows,
    binding: RowBinding,
    shape: Shape,
    more: readonly Computation[],
    also: readonly number[],
  ): Promise<LoadedRows> {
    const { options, partial, maskKey } = this.terms;
    if (also.length === 0 && !options.compute && shape.columns.every(({ streamed }) => streamed)) return rows;
    const isMissing = (attnum: number): boolean => !binding.attnums.includes(attnum);
    const wanted = [...new Set([...computedAttnums(shape, options), ...also])].filter(isMissing);
    if (wanted.length === 0) return rows;
    // Rows that have been screened no longer have what the options' expressions may need.
    const known = [...(rows.screened ? [] : computationsOf(shape, options, rows.relation.oid)), ...more];
    const terms = { shape, binding, options, maskKey, mayLackRows: partial || options.where !== undefined };
    return asker(this.source, shape, this.signal)((db) => withComputed(db, rows, wanted, known, terms));
  }

  /**
   * Leaves only the row versions that match. Without REPLICA IDENTITY FULL the old version cannot be judged, so its key is
   * removed in any case, whether or not the lake has it. Returns the SQLSTATE of each new row that it failed on.
   */
  private async filter(
    changes: readonly Change[],
    { relation }: Rows,
    { attnums }: RowBinding,
    where: Expression,
    shape: Shape,
    ask: AskSource,
  ): Promise<string[]> {
    const filter = inShape(where, shape);
    const places = filter.columns.map(({ attnum }) => attnums.indexOf(attnum));
    const sides = relation.fullIdentity ? (["old", "new"] as const) : (["new"] as const);
    const versions = changes.flatMap((change) =>
      sides.filter((side) => change[side]).map((side) => ({ change, side })),
    );
    const isUnsent = ({ change, side }: (typeof versions)[number]): boolean =>
      places.some((place) => change[side]?.[place] === UNCHANGED_CELL);
    if (places.includes(-1) || versions.some(isUnsent))
      throw new Obstacle({ leaves: "all", reason: "its changes came without what its where: needs" });
    for (const change of changes.filter(({ removes }) => removes))
      change.old ??= change.new?.map((value, place) => (relation.columns[place]?.inKey ? value : NULL_CELL));
    const valuesAt = (place: number): StreamValue[][] => versions.map(({ change, side }) => [change[side]![place]!]);
    const given = new Map(places.map((place) => [attnums[place]!, cellsOf(valuesAt(place), 1)]));
    const [{ cells, failures }] = (await ask((db) => evaluate(db, shape.oid, [filter], given, versions.length))) as [
      Evaluated,
    ];
    if ([...failures.values()].some((state) => state.startsWith(UNSUITABLE)))
      throw new Obstacle({ leaves: "all", reason: "its where: no longer suits its columns" });
    for (const [index, { change, side }] of versions.entries()) {
      const answer = cellAt(cells, index, 0);
      if (typeof answer === "number" || !answer.equals(TRUE)) change[side] = undefined;
    }
    return [...failures].flatMap(([index, state]) => (versions[index]?.side === "new" ? state : []));
  }
}

function unlessOfTheTable(error: unknown): undefined {
  if (error instanceof Obstacle) return undefined;
  throw error;
}
