import { copyBytes, viewOf } from "../columns/index.js";
import { check } from "./damage.js";

const MIN_MATCH_BYTES = 4;
const FRAME_HEADER_BYTES = 8;

/** One LZ4 block: literals and matches in turn. */
export function inflateLz4(bytes: Uint8Array, sizeBytes: number): Uint8Array {
  const output = new Uint8Array(sizeBytes);
  const [source, target] = [viewOf(bytes), viewOf(output)];
  let [at, end] = [0, 0];
  const readLength = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15; more; more = bytes[at++] === 255) length += source.getUint8(at);
    return length;
  };
  while (at < bytes.length) {
    const token = bytes[at++]!;
    const literalBytes = readLength(token >> 4);
    check(at + literalBytes <= bytes.length && end + literalBytes <= sizeBytes, "an LZ4 literal overruns its page");
    copyBytes(source, at, literalBytes, target, end);
    at += literalBytes;
    end += literalBytes;
    if (at === bytes.length) break;
    const distance = source.getUint16(at, true);
    at += 2;
    const stop = end + MIN_MATCH_BYTES + readLength(token & 15);
    check(distance > 0 && distance <= end && stop <= sizeBytes, "an LZ4 match overruns its page");
    for (; end < stop; end++) output[end] = output[end - distance]!;
  }
  return output.subarray(0, end);
}

/** Under the older codec's name, Java puts both sizes before each block, and other writers gave one bare block. */
export function inflateHadoopLz4(bytes: Uint8Array, sizeBytes: number): Uint8Array {
  const view = viewOf(bytes);
  const frames: [block: Uint8Array, sizeBytes: number][] = [];
  let [at, end] = [0, 0];
  while (at + FRAME_HEADER_BYTES <= bytes.length && end < sizeBytes) {
    const [frameBytes, start] = [view.getUint32(at), at + FRAME_HEADER_BYTES];
    at = start + view.getUint32(at + 4);
    end += frameBytes;
    frames.push([bytes.subarray(start, at), frameBytes]);
  }
  if (at !== bytes.length || end !== sizeBytes) return inflateLz4(bytes, sizeBytes);
  return Buffer.concat(frames.map((frame) => inflateLz4(...frame)));
}
