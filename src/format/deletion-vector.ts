import { crc32 } from "node:zlib";
import { LakeError } from "../base/index.js";
import { CHUNK_ROWS } from "./row-set.js";
import { asBuffer } from "./scalar.js";

const VECTOR_MAGIC = 0xd1d33964;
const PUFFIN_MAGIC = Buffer.from("PFA1");
const ROW_POSITION_FIELD_ID = 2147483645;
/** The two ways in which a Roaring bitmap starts. */
const COOKIE = 12346;
const COOKIE_WITH_RUNS = 12347;
/** A container of more values than this is a bitmap. */
const MAX_ARRAY_VALUES = 4096;
const BITMAP_BYTES = CHUNK_ROWS / 8;

function encodeRoaring(positions: Uint32Array): Buffer {
  const containers: Uint32Array[] = [];
  for (let start = 0, end = 0; start < positions.length; start = end) {
    while (end < positions.length && positions[end]! >>> 16 === positions[start]! >>> 16) end++;
    containers.push(positions.subarray(start, end));
  }
  const sizeOf = (values: Uint32Array): number => (values.length > MAX_ARRAY_VALUES ? BITMAP_BYTES : values.length * 2);
  let at = 8 + containers.length * 8;
  const bytes = Buffer.alloc(containers.reduce((sum, values) => sum + sizeOf(values), at));
  bytes.writeUInt32LE(COOKIE, 0);
  bytes.writeUInt32LE(containers.length, 4);
  for (const [index, values] of containers.entries()) {
    bytes.writeUInt16LE(values[0]! >>> 16, 8 + index * 4);
    bytes.writeUInt16LE(values.length - 1, 10 + index * 4);
    bytes.writeUInt32LE(at, 8 + (containers.length + index) * 4);
    for (let i = 0; i < values.length; i++) {
      const low = values[i]! & 0xffff;
      if (values.length > MAX_ARRAY_VALUES) bytes[at + (low >>> 3)]! |= 1 << (low & 7);
      else bytes.writeUInt16LE(low, at + i * 2);
    }
    at += sizeOf(values);
  }
  return bytes;
}

function decodeRoaring(bytes: Buffer): Uint32Array {
  const hasRuns = bytes.readUInt16LE(0) === COOKIE_WITH_RUNS;
  if (!hasRuns && bytes.readUInt32LE(0) !== COOKIE) throw new LakeError("invalid", "it is not a Roaring bitmap");
  const containers = hasRuns ? bytes.readUInt16LE(2) + 1 : bytes.readUInt32LE(4);
  const keysAt = hasRuns ? 4 + ((containers + 7) >>> 3) : 8;
  const countOf = (index: number): number => bytes.readUInt16LE(keysAt + index * 4 + 2) + 1;
  let total = 0;
  for (let index = 0; index < containers; index++) total += countOf(index);
  const positions = new Uint32Array(total);
  let count = 0;
  let at = keysAt + containers * (hasRuns && containers < 4 ? 4 : 8);
  for (let index = 0; index < containers; index++) {
    const base = bytes.readUInt16LE(keysAt + index * 4) * CHUNK_ROWS;
    const end = count + countOf(index);
    if (hasRuns && bytes[4 + (index >>> 3)]! & (1 << (index & 7))) {
      const runsEnd = at + 2 + bytes.readUInt16LE(at) * 4;
      for (at += 2; at < runsEnd && count <= end; at += 4) {
        const [first, more] = [bytes.readUInt16LE(at), bytes.readUInt16LE(at + 2)];
        for (let i = 0; i <= more; i++) positions[count++] = base + first + i;
      }
    } else if (countOf(index) > MAX_ARRAY_VALUES) {
      for (let low = 0; low < CHUNK_ROWS; low++)
        if (bytes[at + (low >>> 3)]! & (1 << (low & 7))) positions[count++] = base + low;
      at += BITMAP_BYTES;
    } else for (; count < end; at += 2) positions[count++] = base + bytes.readUInt16LE(at);
    if (count !== end) throw new LakeError("invalid", "a container holds another number of positions than it says");
  }
  return positions;
}

/** The Puffin blob for some rising positions. */
export function encodeDeletionVector(positions: Uint32Array): Uint8Array {
  const bytes = Buffer.concat([Buffer.alloc(20), encodeRoaring(positions), Buffer.alloc(4)]);
  bytes.writeUInt32BE(bytes.length - 8, 0);
  bytes.writeUInt32BE(VECTOR_MAGIC, 4);
  bytes.writeBigUInt64LE(1n, 8);
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), bytes.length - 4);
  return bytes;
}

/** The positions below 2^32, which are all that a file of a size that Lake reads can have. */
export function decodeDeletionVector(blob: Uint8Array): Uint32Array {
  const bytes = asBuffer(blob);
  const isWhole =
    bytes.length >= 20 && bytes.readUInt32BE(0) === bytes.length - 8 && bytes.readUInt32BE(4) === VECTOR_MAGIC;
  if (!isWhole || crc32(bytes.subarray(4, -4)) !== bytes.readUInt32BE(bytes.length - 4))
    throw new LakeError("invalid", "a deletion vector in it is damaged");
  const hasLowBitmap = bytes.readBigUInt64LE(8) > 0n && bytes.readUInt32LE(16) === 0;
  return hasLowBitmap ? decodeRoaring(bytes.subarray(20, -4)) : new Uint32Array(0);
}

export interface VectorBlob {
  readonly dataFile: string;
  readonly cardinality: number;
  readonly offset: number;
  readonly sizeBytes: number;
}

/** A Puffin file is this, its blobs, and `puffinFooter`. */
export function puffinHeader(): Uint8Array {
  return PUFFIN_MAGIC;
}

export function puffinFooter(vectors: readonly VectorBlob[]): Uint8Array {
  const blobs = vectors.map((vector) => ({
    type: "deletion-vector-v1",
    fields: [ROW_POSITION_FIELD_ID],
    "snapshot-id": -1,
    "sequence-number": -1,
    offset: vector.offset,
    length: vector.sizeBytes,
    properties: { "referenced-data-file": vector.dataFile, cardinality: String(vector.cardinality) },
  }));
  const payload = Buffer.from(JSON.stringify({ blobs, properties: { "created-by": "Lake" } }));
  const sizeAndFlags = Buffer.alloc(8);
  sizeAndFlags.writeUInt32LE(payload.length);
  return Buffer.concat([PUFFIN_MAGIC, payload, sizeAndFlags, PUFFIN_MAGIC]);
}
