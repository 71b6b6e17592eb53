import type { ColumnMetaData, Encoding, ParquetType } from "hyparquet";
import { formatBytes, LakeError } from "../base/index.js";
import { type Column, viewOf } from "../columns/index.js";
import { asDecimal, type PrimitiveType } from "../format/index.js";
import { checksumOf } from "./checksum.js";
import type { Codec } from "./compress.js";
import { type Dictionary, dictionaryOf } from "./dictionary.js";
import { countNaNs, type Extremes, extremesOf, isFloating } from "./extremes.js";
import type { Placement } from "./layout.js";
import { type BoundLengths, type ChunkSummary, keptBytes, rowGroupStatistics } from "./metrics.js";
import { type PageHeader, writePageHeader } from "./page-header.js";
import { toPhysical } from "./physical.js";
import { maxPlainBytes, writePlain } from "./plain.js";
import { bitWidthOf, maxRunBytes, writeRepeat, writeRuns } from "./run-length.js";
import type { PlacedLeaf } from "./shred.js";
import { MAX_PAGE_BYTES } from "./zstd.js";

const PAGE_BYTES = 1 << 20;
const PAGE_ENTRIES = 1 << 18;

/** Iceberg's Java writer gives fixed-length values no dictionary, and its vectorized reader has mishandled them. */
const DICTIONARY_TYPES = new Set<ParquetType | undefined>(["INT32", "INT64", "FLOAT", "DOUBLE", "BYTE_ARRAY"]);

export interface Chunk {
  readonly parts: Uint8Array[];
  readonly metadata: ColumnMetaData;
  readonly summary: ChunkSummary;
}

interface Page {
  readonly header: Uint8Array;
  readonly body: Uint8Array;
  readonly rawBytes: number;
}

interface Position {
  readonly entry: number;
  readonly value: number;
}

/** Each page is compressed before the next is begun, so all of a thread's encoders can share this. */
let scratch: Uint8Array | undefined;

function pageBuffer({ label }: Placement, byteCount: number): Uint8Array {
  if (byteCount > MAX_PAGE_BYTES) {
    const sizes = `${formatBytes(byteCount)}, and the limit is ${formatBytes(MAX_PAGE_BYTES)}`;
    throw new LakeError("invalid", `A value in column ${label} takes ${sizes}.`);
  }
  scratch ??= new Uint8Array(2 * PAGE_BYTES);
  return byteCount <= scratch.length ? scratch : new Uint8Array(byteCount);
}

function seal(kind: PageHeader["kind"], encoding: Encoding, entryCount: number, raw: Uint8Array, codec: Codec): Page {
  const body = codec.compress(raw);
  const sizes = { rawBytes: raw.length, storedBytes: body.length };
  const header = writePageHeader({ kind, encoding, entryCount, ...sizes, checksum: checksumOf(body) });
  return { header, body, rawBytes: raw.length };
}

/** The end of the values that fill a page: at least one, however large. */
function valuesThatFit(values: Column, start: number): number {
  let [low, high] = [Math.min(start + 1, values.length), values.length];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (maxPlainBytes(values, start, middle) <= PAGE_BYTES) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** A page ends between rows, because readers that skip pages count on it. */
function pageEnd(leaf: PlacedLeaf, start: Position, valueLimit: number): Position {
  const { definitions, repetitions, entryCount } = leaf;
  const entryLimit = start.entry + PAGE_ENTRIES;
  if (!definitions) return { entry: Math.min(entryLimit, valueLimit), value: Math.min(entryLimit, valueLimit) };
  const defined = leaf.placement.definition;
  let { entry, value } = start;
  for (; entry < entryCount; entry++) {
    const step = Number(definitions[entry] === defined);
    if ((entry >= entryLimit || value + step > valueLimit) && (!repetitions || repetitions[entry] === 0)) break;
    value += step;
  }
  return { entry, value };
}

function writeLevels(levels: Uint8Array | undefined, count: number, max: number, page: Uint8Array, at: number): number {
  if (max === 0) return at;
  const bitWidth = bitWidthOf(max);
  const end = levels ? writeRuns(levels, bitWidth, page, at + 4) : writeRepeat(max, count, bitWidth, page, at + 4);
  viewOf(page).setInt32(at, end - at - 4, true);
  return end;
}

function dataPages(leaf: PlacedLeaf, values: Column, dictionary: Dictionary | undefined, codec: Codec): Page[] {
  const { placement, definitions, repetitions } = leaf;
  const indexBits = dictionary ? Math.max(1, bitWidthOf(dictionary.entries.length - 1)) : 0;
  const pages: Page[] = [];
  for (let start: Position = { entry: 0, value: 0 }; start.entry < leaf.entryCount; ) {
    const end = pageEnd(leaf, start, dictionary ? dictionary.indices.length : valuesThatFit(values, start.value));
    const count = end.entry - start.entry;
    const valueBytes = dictionary ? maxRunBytes(count, indexBits) : maxPlainBytes(values, start.value, end.value);
    const page = pageBuffer(placement, 2 * maxRunBytes(count, bitWidthOf(placement.definition)) + valueBytes);
    let at = writeLevels(repetitions?.subarray(start.entry, end.entry), count, placement.repetition, page, 0);
    at = writeLevels(definitions?.subarray(start.entry, end.entry), count, placement.definition, page, at);
    if (dictionary) {
      page[at] = indexBits;
      at = writeRuns(dictionary.indices.subarray(start.value, end.value), indexBits, page, at + 1);
    } else at = writePlain(values, start.value, end.value, page, at);
    pages.push(seal("data", dictionary ? "PLAIN_DICTIONARY" : "PLAIN", count, page.subarray(0, at), codec));
    start = end;
  }
  return pages;
}

function dictionaryPage(placement: Placement, { entries }: Dictionary, codec: Codec): Page {
  const page = pageBuffer(placement, maxPlainBytes(entries, 0, entries.length));
  const raw = page.subarray(0, writePlain(entries, 0, entries.length, page, 0));
  return seal("dictionary", "PLAIN_DICTIONARY", entries.length, raw, codec);
}

function checkPrecision({ field, label }: Placement, { min, max }: Extremes): void {
  const decimal = asDecimal(field.type);
  const limit = decimal && 10n ** BigInt(decimal.precision);
  if (limit && ((max as bigint) >= limit || (min as bigint) <= -limit)) {
    throw new LakeError("invalid", `A value in column ${label} has too many digits for ${field.type}.`);
  }
}

/** Encodes one leaf of a row group, to be written at `offset` in the file. */
export function writeChunk(leaf: PlacedLeaf, offset: number, lengths: BoundLengths, codec: Codec): Chunk {
  const { placement, values, entryCount, indices } = leaf;
  const stored = toPhysical(values, placement.element);
  const given = indices && { entries: stored, indices };
  const dictionary = given ?? (DICTIONARY_TYPES.has(placement.element.type) ? dictionaryOf(stored) : undefined);
  const distinct = dictionary && stored === values ? dictionary.entries : values;
  const extremes = values.length > 0 ? extremesOf(distinct, keptBytes(lengths)) : undefined;
  if (extremes) checkPrecision(placement, extremes);

  const leading = dictionary ? [dictionaryPage(placement, dictionary, codec)] : [];
  const data = dataPages(leaf, stored, dictionary, codec);
  const pages = [...leading, ...data];
  const storedBytes = (some: Page[]): number =>
    some.reduce((sum, page) => sum + page.header.length + page.body.length, 0);
  const summary: ChunkSummary = {
    placement,
    sizeBytes: storedBytes(pages),
    valueCount: entryCount,
    nullCount: entryCount - (indices ?? values).length,
    nanCount: isFloating(values.type as PrimitiveType) && Number.isNaN(extremes?.min) ? countNaNs(values) : 0,
    extremes,
  };
  const encoding = dictionary ? "PLAIN_DICTIONARY" : "PLAIN";
  const metadata: ColumnMetaData = {
    type: placement.element.type!,
    encodings: [encoding, "RLE"],
    path_in_schema: placement.path,
    codec: codec.name,
    num_values: BigInt(entryCount),
    total_uncompressed_size: BigInt(pages.reduce((sum, page) => sum + page.header.length + page.rawBytes, 0)),
    total_compressed_size: BigInt(summary.sizeBytes),
    data_page_offset: BigInt(offset + storedBytes(leading)),
    dictionary_page_offset: dictionary && BigInt(offset),
    statistics: rowGroupStatistics(summary, lengths),
    encoding_stats: [
      ...leading.map(() => ({ page_type: "DICTIONARY_PAGE", encoding, count: 1 }) as const),
      { page_type: "DATA_PAGE", encoding, count: data.length },
    ],
  };
  return { parts: pages.flatMap((page) => [page.header, page.body]), metadata, summary };
}
