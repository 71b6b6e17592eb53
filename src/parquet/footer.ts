import type { FileMetaData, RowGroup, SchemaElement } from "hyparquet";
import { parquetMetadata } from "hyparquet/src/metadata.js";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import { viewOf } from "../columns/index.js";
import { checksumOf, matchesChecksum } from "./checksum.js";
import { check, decoding } from "./damage.js";

export interface ByteSource {
  /** What messages call the file. */
  readonly name?: string;
  readonly sizeBytes: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

export const MAGIC: Uint8Array = new TextEncoder().encode("PAR1");

/** The footer's length, then the magic. */
const TRAILER_BYTES = 8;
const FIRST_READ_BYTES = 64 * 1024;
const MAX_FOOTER_BYTES = 256 * 1024 * 1024;

/**
 * Parquet has checksums for pages but none for the footer, where one flipped bit can swap two columns. So Lake puts
 * "LKC1" and the footer's CRC-32 just ahead of it, where other readers do not look.
 */
const SEAL_MARK = 0x4c4b4331;
const SEAL_BYTES = 8;

export function writeFooter(schema: SchemaElement[], rowGroups: RowGroup[], rowCount: number): Uint8Array {
  const writer = new ByteWriter();
  writer.appendBytes(new Uint8Array(SEAL_BYTES));
  // Java's reader distrusts the statistics of a writer whose name is not of this form.
  const created_by = "lake version 1";
  const metadata = { version: 1, schema, num_rows: BigInt(rowCount), row_groups: rowGroups, created_by };
  // The writer's types come from its own, older copy of hyparquet.
  writeMetadata(writer, metadata as Parameters<typeof writeMetadata>[1], Number.POSITIVE_INFINITY);
  writer.appendBytes(MAGIC);
  const bytes = writer.getBytes();
  viewOf(bytes).setInt32(0, SEAL_MARK);
  viewOf(bytes).setInt32(4, checksumOf(bytes.subarray(SEAL_BYTES)), true);
  return bytes;
}

export function nameOf(source: ByteSource): string {
  return source.name ?? "a Parquet file";
}

export async function readExactly(source: ByteSource, offset: number, length: number): Promise<Uint8Array> {
  const bytes = length > 0 ? await source.read(offset, length) : new Uint8Array(0);
  decoding(nameOf(source), () => check(bytes.length === length, `it is not ${source.sizeBytes} bytes long`));
  return bytes;
}

/** The footer, and the bytes at the end of the file that were read to find it. */
export async function readFooter(source: ByteSource): Promise<{ metadata: FileMetaData; tail: Uint8Array }> {
  const readTail = (byteCount: number): Promise<Uint8Array> => {
    const length = Math.min(byteCount, source.sizeBytes);
    return readExactly(source, source.sizeBytes - length, length);
  };
  let tail = await readTail(FIRST_READ_BYTES);
  const footerBytes = decoding(nameOf(source), () => {
    const whole = tail.length >= TRAILER_BYTES && Buffer.compare(tail.subarray(-MAGIC.length), MAGIC) === 0;
    check(whole, "it is cut short, encrypted or not Parquet");
    const length = viewOf(tail).getUint32(tail.length - TRAILER_BYTES, true) + TRAILER_BYTES;
    check(length <= Math.min(MAX_FOOTER_BYTES, source.sizeBytes - MAGIC.length), "its footer claims too many bytes");
    return length;
  });
  if (tail.length < Math.min(footerBytes + SEAL_BYTES, source.sizeBytes))
    tail = await readTail(footerBytes + SEAL_BYTES);
  return decoding(`the footer of ${nameOf(source)}`, () => {
    const footer = tail.subarray(-footerBytes);
    const seal = viewOf(tail.subarray(-footerBytes - SEAL_BYTES, -footerBytes));
    const sealed = seal.byteLength === SEAL_BYTES && seal.getInt32(0) === SEAL_MARK;
    check(!sealed || matchesChecksum(footer, seal.getInt32(4, true)), "its checksum is wrong");
    return { metadata: parquetMetadata(footer, { geoparquet: false }), tail };
  });
}
