import { crc32 } from "node:zlib";

/** A CRC-32, signed as Thrift stores it. */
export function checksumOf(bytes: Uint8Array): number {
  return crc32(bytes) | 0;
}

/** Parquet allows a writer to leave the checksum out. */
export function matchesChecksum(bytes: Uint8Array, expected: number | undefined): boolean {
  return expected === undefined || checksumOf(bytes) === expected;
}
