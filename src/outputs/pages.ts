import { type Batch, byteSize, HASH_WORDS, hashRows } from "../columns/index.js";
import type { Field, Snapshot, TableMetadata } from "../format/index.js";
import {
  type Cache,
  type ChangedRows,
  type ChangeKind,
  countBelow,
  findChanges,
  openFile,
  readRowGroup,
  type TableReader,
} from "../reader/index.js";
import { bulkWriter } from "./documents.js";
import { idOf, snapshotOf } from "./history.js";
import { keyFields, type Layout } from "./layout.js";
import { netChange, readRowAt } from "./parked-rows.js";
import type { ParkedRow, RowPlace } from "./state.js";
import { objectWriter, type RowWriter } from "./values.js";

/** A page ends with the row that takes it past this many characters. */
const PAGE_LENGTH = 1_000_000;

export type Encoding = { readonly kind: "rows" } | { readonly kind: "bulk"; readonly version: string };

export interface RowsRequest {
  /** Of the snapshots, it needs only those of parked rows. */
  readonly metadata: TableMetadata;
  readonly layout: Layout;
  /** The IDs of fields that the rows go without. */
  readonly withheld: readonly number[];
  readonly encoding: Encoding;
  /** Rows of other kinds are counted in the offsets, but not written. */
  readonly kinds: readonly ChangeKind[];
}

/** Names one page of the change between two snapshots. The same request always gives the same page. */
export interface PageRequest extends RowsRequest {
  /** Each output reads one change at a time, and that one is remembered. */
  readonly output: string;
  readonly between: readonly [from: Snapshot | undefined, to: Snapshot | undefined];
  /** Leaves out the rows that were written again with the same values, which costs reading their old values. */
  readonly compares: boolean;
  /** A change of one of these gets a page of its own. */
  readonly parked: readonly ParkedRow[];
  readonly offset: number;
  readonly maxRows: number;
}

export interface ParkedRowRequest extends RowsRequest {
  readonly row: ParkedRow;
}

export interface Page {
  /** That of all its rows. An empty page has none. */
  readonly kind: ChangeKind | undefined;
  readonly text: string;
  readonly rowCount: number;
  /** Where its row lies, if it has just one. */
  readonly place?: RowPlace | undefined;
  /** The index of the parked row whose change this page takes in. */
  readonly replacesParked?: number | undefined;
  /** Undefined after the last page. */
  readonly nextOffset: number | undefined;
}

interface Reading {
  readonly name: string;
  readonly changes: readonly ChangedRows[];
  /** The positions of the change that was last read from. */
  listed?: { readonly change: ChangedRows; readonly positions: Uint32Array };
}

function fieldsFor(kind: ChangeKind, { layout, encoding, withheld }: RowsRequest): readonly Field[] {
  const isNamedByKey = kind === "deleted" && (layout.key.length > 0 || encoding.kind === "bulk");
  return isNamedByKey ? keyFields(layout) : layout.fields.filter(({ id }) => !withheld.includes(id));
}

/** Without a key, a webhook knows a row by all its values, and an index by none but its place. */
function identityFields({ layout, encoding }: RowsRequest): readonly Field[] {
  return layout.key.length > 0 || encoding.kind === "bulk" ? keyFields(layout) : layout.fields;
}

/** Gives equal texts for the rows of one file's batch that a receiver takes for the same. */
function identifier({ columns, length }: Batch, path: string): (row: number, position: number) => string {
  if (columns.length === 0) return (_, position) => `${path}:${position}`;
  const hashes = hashRows(columns, length);
  return (row) => hashes.subarray(row * HASH_WORDS, (row + 1) * HASH_WORDS).join();
}

function writerFor(kind: ChangeKind, request: RowsRequest): RowWriter {
  const { layout, encoding } = request;
  const fields = fieldsFor(kind, request);
  if (encoding.kind === "bulk") return bulkWriter(kind, { ...layout, fields }, encoding.version);
  const write = objectWriter(fields, ({ name }) => name, "keep");
  return ({ columns }, row) => write(columns, row);
}

/** Turns changes into text, a bounded page at a time. It runs on a worker thread. */
export class Pager {
  private readonly readings = new Map<string, Reading>();

  constructor(
    private readonly io: TableReader,
    private readonly cache: Cache,
  ) {}

  async page(request: PageRequest, signal: AbortSignal): Promise<Page> {
    const reading = await this.reading(request, signal);
    const { kinds, parked, layout, between } = request;
    const parkedByIdentity = await this.identities(request);
    const parts: string[] = [];
    let [start, length] = [0, 0];
    let kind: ChangeKind | undefined;
    let place: RowPlace | undefined;
    const page = (nextOffset: number | undefined): Page => {
      const text = parts.join(request.encoding.kind === "rows" ? "," : "");
      return { kind, text, rowCount: parts.length, place: parts.length === 1 ? place : undefined, nextOffset };
    };
    for (const change of reading.changes) {
      const first = start;
      start += change.rows.size;
      const isWanted = kinds.includes(change.kind);
      if (start <= request.offset || !(isWanted || parked.length > 0)) continue;
      if (kind && kind !== change.kind) return page(first);
      const { path } = change.task.file;
      const snapshotId = idOf(between[change.kind === "deleted" ? 0 : 1])!;
      const write = writerFor(change.kind, request);
      const netOf = (index: number): ReturnType<typeof netChange> =>
        netChange(parked[index]!.kind, change.kind, layout.key.length > 0);
      if (reading.listed?.change !== change) reading.listed = { change, positions: change.rows.positions() };
      const { positions } = reading.listed;
      const { rowGroups } = await openFile(this.io, change.task);
      let at = Math.max(0, request.offset - first);
      for (const [group, { firstRow, rowCount }] of rowGroups.entries()) {
        let batch: Batch | undefined;
        let identify: ReturnType<typeof identifier> | undefined;
        for (const end = countBelow(positions, firstRow + rowCount); at < end; at++) {
          if (parts.length >= request.maxRows || length >= PAGE_LENGTH) return page(first + at);
          const position = positions[at]!;
          if (parked.length > 0)
            identify ??= identifier(await this.rowGroup(change, group, identityFields(request)), path);
          const replacesParked = identify && parkedByIdentity.get(identify(position - firstRow, position))?.find(netOf);
          if (replacesParked !== undefined) {
            if (parts.length > 0) return page(first + at);
            const metadata = { ...request.metadata, snapshots: between.filter((snapshot) => snapshot !== undefined) };
            const alone = await this.row(
              { ...request, metadata },
              { snapshotId, path, position },
              netOf(replacesParked)!,
            );
            return { ...alone, replacesParked, nextOffset: first + at + 1 };
          }
          if (!isWanted) continue;
          batch ??= await this.rowGroup(change, group, fieldsFor(change.kind, request));
          const text = write(batch, position - firstRow, path, position);
          parts.push(text);
          length += text.length;
          kind = change.kind;
          place ??= { snapshotId, path, position };
        }
      }
    }
    this.readings.delete(request.output);
    return page(undefined);
  }

  /** A page of the one row, as a change of that kind. */
  async row(request: RowsRequest, place: RowPlace, net: ChangeKind | "none"): Promise<Page> {
    const kind = request.kinds.find((wanted) => wanted === net);
    if (!kind) return { kind, text: "", rowCount: 0, nextOffset: undefined };
    const batch = await readRowAt(this.io, request.metadata, place, fieldsFor(kind, request));
    const text = writerFor(kind, request)(batch, 0, place.path, place.position);
    return { kind, text, rowCount: 1, place, nextOffset: undefined };
  }

  /** The indexes of the parked rows, by their identity under the present layout. */
  private async identities(request: PageRequest): Promise<Map<string, number[]>> {
    const fields = identityFields(request);
    const indexes = new Map<string, number[]>();
    for (const [index, row] of request.parked.entries()) {
      // It has expired, and a gap is told next.
      if (!snapshotOf(request.metadata, row.snapshotId)) continue;
      const identity = await this.cache.load(
        JSON.stringify(["identity", row.path, row.position, fields]),
        async () => identifier(await readRowAt(this.io, request.metadata, row, fields), row.path)(0, row.position),
        () => 1000,
      );
      indexes.set(identity, [...(indexes.get(identity) ?? []), index]);
    }
    return indexes;
  }

  private async reading(request: PageRequest, signal: AbortSignal): Promise<Reading> {
    const { output, metadata, between, layout, compares } = request;
    const name = JSON.stringify([between.map((snapshot) => String(snapshot?.["snapshot-id"])), layout, compares]);
    const known = this.readings.get(output);
    if (known?.name === name) return known;
    // Without a key, equal rows cancel out, unless the receiver knows them by their place.
    const content = compares ? layout.fields : undefined;
    const pairing = { identity: identityFields(request), content: layout.key.length > 0 ? content : [] };
    const reading = { name, changes: await findChanges(this.io, metadata, between, { ...pairing, signal }) };
    this.readings.set(output, reading);
    return reading;
  }

  private rowGroup({ task }: ChangedRows, group: number, fields: readonly Field[]): Promise<Batch> {
    return this.cache.load(
      JSON.stringify([task.file.path, group, fields]),
      async () => (fields.length > 0 ? readRowGroup(this.io, task, group, fields) : { fields, columns: [], length: 0 }),
      ({ columns }) => columns.reduce((sum, column) => sum + byteSize(column), 1000),
    );
  }
}
