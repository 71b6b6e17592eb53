import { isLakeError } from "../../base/index.js";
import {
  type ConnectionPool,
  DELETE,
  INSERT,
  matchingRows,
  NULL_CELL,
  RowChangeReader,
  rowMessage,
  type Shape,
  type StreamValue,
  UNCHANGED_CELL,
  UPDATE,
} from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import { mappedColumns } from "../options/layout.js";
import { masked, type TableOptions, withholds } from "../options/options.js";
import { type Entry, FRAME_HEADER_BYTES, forEachFrame, type Rows, selectRows, spool } from "./change-log.js";
import { Obstacle } from "./obstacle.js";
import { bindExactly, type RowBinding } from "./row-binding.js";

type LoadedRows = Rows & { readonly frames: Uint8Array };

export interface ScreenTerms {
  readonly options: TableOptions;
  readonly maskKey: string | undefined;
}

interface Change {
  readonly xid: number;
  readonly removes: boolean;
  old: StreamValue[] | undefined;
  new: StreamValue[] | undefined;
}

function changesIn({ frames, relation }: LoadedRows): Change[] {
  const bytes = Buffer.from(frames.buffer, frames.byteOffset, frames.length);
  const reader = new RowChangeReader(bytes, relation.columns.length);
  const valuesOf = (cells: Int32Array): StreamValue[] =>
    relation.columns.map((_, place) => {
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

/** Takes what must reach no file out of a table's changes: rows outside `where:`, and excluded and masked values. */
export class Screen {
  private readonly source: ConnectionPool;
  private readonly terms: ScreenTerms;
  private readonly signal: AbortSignal;

  constructor(source: ConnectionPool, terms: ScreenTerms, signal: AbortSignal) {
    this.source = source;
    this.terms = terms;
    this.signal = signal;
  }

  async rows(rows: LoadedRows, binding: RowBinding, shape: Shape): Promise<LoadedRows> {
    const { options, maskKey } = this.terms;
    if (rows.screened || !withholds(options)) return rows;
    const changes = changesIn(rows);
    if (options.where) await this.filter(changes, rows, binding);
    const columns = mappedColumns(shape, options);
    const treatments = binding.attnums.map((attnum) => columns.find(({ source }) => source.attnum === attnum));
    const treat = (value: StreamValue, place: number): StreamValue => {
      const column = treatments[place];
      if (!column) return NULL_CELL;
      return column.mask && typeof value !== "number" ? masked(column.mask, maskKey, value) : value;
    };
    const kept = changes.filter((change) => change.old ?? change.new);
    const parts = kept.flatMap((change) => {
      const kind = !change.new ? DELETE : change.removes && (change.old || !options.where) ? UPDATE : INSERT;
      return framed(change.xid, rowMessage(kind!, rows.relation, change.old?.map(treat), change.new?.map(treat)));
    });
    return { ...rows, screened: true, count: kept.length, frames: Buffer.concat(parts) };
  }

  /**
   * Spools entries with their rows screened. Rows that fit none of the shapes known so far may hold anything anywhere, so
   * only their transactions' IDs are kept: if the table turns out to need them, it is copied instead.
   */
  spool(storage: Storage, url: string, entries: readonly Entry[], known: readonly Shape[]): Promise<Entry[]> {
    return spool(storage, url, entries, async (entry, index) => {
      const rows = await selectRows(storage, entry);
      if (!withholds(this.terms.options)) return rows;
      const announced = entries.slice(0, index).findLast((earlier) => earlier.kind === "shape")?.shape;
      const shape = (announced ? [announced] : known).find((candidate) => bindExactly(rows.relation, candidate));
      const screened =
        shape && (await this.rows(rows, bindExactly(rows.relation, shape)!, shape).catch(unlessOfTheTable));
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

  /**
   * Leaves only the row versions that match. Without REPLICA IDENTITY FULL the old version cannot be judged, so its key is
   * removed in any case, whether or not the lake has it.
   */
  private async filter(changes: readonly Change[], { relation }: Rows, { attnums }: RowBinding): Promise<void> {
    const filter = this.terms.options.where!;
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
    const textOf = (value: StreamValue): string | null => (typeof value === "number" ? null : value.toString());
    const texts = places.map((place) => versions.map(({ change, side }) => textOf(change[side]![place]!)));
    const matching = await this.source.use(this.signal, (db) => matchingRows(db, filter, versions.length, texts));
    for (const [index, { change, side }] of versions.entries()) if (!matching.has(index)) change[side] = undefined;
  }
}

function unlessOfTheTable(error: unknown): undefined {
  if (error instanceof Obstacle || isLakeError(error, "invalid")) return undefined;
  throw error;
}
