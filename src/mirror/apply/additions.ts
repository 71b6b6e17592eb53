import { type Batch, byteSize, type Column, concat, take, widen } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import { type Cells, type DecodedColumn, UNCHANGED_CELL } from "../../postgres/index.js";
import { defaultColumn } from "../../reader/index.js";
import { type Matches, ROW_GROUP_ROWS, selectMatches, type TableEdit } from "../../writer/index.js";
import type { MirroredColumn } from "../options/layout.js";
import { isUnchanged, selectCells, sliceCells } from "./cells.js";
import type { NetChanges } from "./net-changes.js";

/** Values that are read back can be far larger than the changes that left them out. */
const CARRY_BYTES = 32 * 1024 * 1024;
const FIRST_CARRY_ROWS = 64;

export interface AdditionTerms {
  readonly edit: TableEdit;
  readonly columns: readonly MirroredColumn[];
  /** Fields that the source sends nothing for. An update keeps their values, and an insert has their `write-default`. */
  readonly carried: readonly Field[];
  /** The rows that the additions' origins stand for. */
  readonly replaced: Matches;
  /** Whether a replaced row may have a value to carry. */
  hasCarried(origin: number): boolean;
  decode(cells: Cells): Promise<DecodedColumn[]>;
  /** For a table that began empty: asks the source for the values that updates left out. */
  readonly complete: ((cells: Cells) => Promise<Cells>) | undefined;
}

type Added = Pick<NetChanges, "additions" | "origins" | "rekeyed">;

export interface AddedBatch extends Batch {
  /** Which of the additions a row is. */
  placeOf(row: number): number;
}

function lacksSome(cells: Cells, row: number): boolean {
  for (let column = 0; column < cells.columnCount; column++) if (isUnchanged(cells, row, column)) return true;
  return false;
}

/** In steps whose size follows that of the rows. */
async function* inSteps(
  rows: readonly number[],
  build: (some: number[]) => Promise<Batch & Partial<AddedBatch>>,
): AsyncIterable<AddedBatch> {
  for (let start = 0, size = FIRST_CARRY_ROWS; start < rows.length; ) {
    const some = rows.slice(start, start + size);
    const batch = await build(some);
    if (batch.length > 0) yield { placeOf: (row) => some[row]!, ...batch };
    start += some.length;
    const bytes = batch.columns.reduce((sum, column) => sum + byteSize(column), 1);
    size = Math.min(size * 8, Math.ceil((some.length * CARRY_BYTES) / bytes));
  }
}

/** The rows that a run of changes adds, each with the values that the stream did not send. */
export class Additions {
  private readonly net: Added;
  private readonly terms: AdditionTerms;
  private readonly fields: readonly Field[];

  constructor(net: Added, terms: AdditionTerms) {
    this.net = net;
    this.terms = terms;
    this.fields = [...terms.columns.map(({ field }) => field), ...terms.carried].map(asOptional);
  }

  /** Whole rows come first, and then the others in the order in which the rows they replace are stored. */
  async *batches(): AsyncIterable<AddedBatch> {
    const { additions, origins } = this.net;
    const { replaced, complete } = this.terms;
    const { whole, updated, rekeyed, strangers } = this.sortOut();
    const cells = whole ? selectCells(additions, whole) : additions;
    const step = Math.ceil(cells.rowCount / Math.ceil(cells.rowCount / ROW_GROUP_ROWS));
    for (let first = 0; first < cells.rowCount; first += step) {
      const batch = await this.build(sliceCells(cells, first, step));
      yield { ...batch, placeOf: (row) => whole?.[first + row] ?? first + row };
    }

    const { file, position } = replaced;
    const originsOf = (rows: number[]): Matches =>
      selectMatches(
        replaced,
        rows.map((row) => origins[row]!),
      );
    updated.sort((a, b) => file[origins[a]!]! - file[origins[b]!]! || position[origins[a]!]! - position[origins[b]!]!);
    yield* inSteps(updated, (rows) => this.build(selectCells(additions, rows), originsOf(rows)));
    if (!complete) return;
    yield* inSteps(rekeyed, async (rows) => this.build(await complete(selectCells(additions, rows)), originsOf(rows)));
    yield* inSteps(strangers, async (rows) => {
      const cells = await complete(selectCells(additions, rows));
      // The source has since deleted the others, or given them another key, with which they arrive.
      const found = [...rows.keys()].filter((row) => !lacksSome(cells, row));
      return { ...(await this.build(selectCells(cells, found))), placeOf: (row) => rows[found[row]!]! };
    });
  }

  /** Strangers lack values, and replace no row that the lake has. Where all are whole, none is listed. */
  private sortOut(): { whole?: number[] } & Record<"updated" | "rekeyed" | "strangers", number[]> {
    const { additions, origins } = this.net;
    const { carried, hasCarried, complete } = this.terms;
    const [whole, updated, rekeyed, strangers]: [number[], number[], number[], number[]] = [[], [], [], []];
    if (carried.length === 0 && !additions.places.includes(UNCHANGED_CELL)) return { updated, rekeyed, strangers };
    for (let row = 0; row < additions.rowCount; row++) {
      const [origin, lacks] = [origins[row]!, lacksSome(additions, row)];
      if (origin < 0) (lacks ? strangers : whole).push(row);
      else if (lacks && complete && this.net.rekeyed[row]) rekeyed.push(row);
      else (lacks || hasCarried(origin) ? updated : whole).push(row);
    }
    return { whole, updated, rekeyed, strangers };
  }

  private async build(cells: Cells, replaced?: Matches): Promise<Batch> {
    const { fields } = this;
    const length = cells.rowCount;
    const decoded = await this.terms.decode(cells);
    const columns: Column[] = [];
    for (const [at, field] of fields.entries()) {
      const sent = decoded[at] && widen(decoded[at].column, field.type);
      columns.push(
        replaced
          ? await this.carry(field, sent, (row) => isUnchanged(cells, row, at), replaced)
          : (sent ?? defaultColumn({ ...field, "initial-default": field["write-default"] }, length)),
      );
    }
    return { fields, columns, length };
  }

  private async carry(
    field: Field,
    sent: Column | undefined,
    unchanged: (row: number) => boolean,
    replaced: Matches,
  ): Promise<Column> {
    const { edit } = this.terms;
    if (!sent) return (await edit.read(replaced, [field]))[0]!;
    const wanted: number[] = [];
    const rows = Int32Array.from({ length: sent.length }, (_, row) =>
      unchanged(row) ? sent.length + wanted.push(row) - 1 : row,
    );
    if (wanted.length === 0) return sent;
    return take(concat([sent, ...(await edit.read(selectMatches(replaced, wanted), [field]))]), rows);
  }
}
