import { brotliCompressSync, constants, gzipSync } from "node:zlib";
import type { CompressionCodec } from "hyparquet";
import { snappyCompress } from "hyparquet-writer/src/snappy.js";
import { loadZstd } from "./zstd.js";

export interface Codec {
  readonly name: CompressionCodec;
  /** The result shares no memory with the page. */
  compress(page: Uint8Array): Uint8Array;
}

/** The level of Parquet's Java writer. Node's own default takes a hundred times as long. */
const BROTLI = { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } };

const CODECS: readonly Codec[] = [
  { name: "UNCOMPRESSED", compress: (page) => page.slice() },
  { name: "SNAPPY", compress: snappyCompress },
  { name: "GZIP", compress: (page) => gzipSync(page) },
  { name: "BROTLI", compress: (page) => brotliCompressSync(page, BROTLI) },
];

/** By the name that a table's `write.parquet.compression-codec` gives. One that Lake lacks gives way to zstd. */
export async function loadCodec(wanted = "zstd"): Promise<Codec> {
  const codec = CODECS.find(({ name }) => name === wanted.toUpperCase());
  return codec ?? { name: "ZSTD", compress: (await loadZstd()).compress };
}
