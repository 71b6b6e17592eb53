export { decoding as decodingParquet, UnsupportedError } from "./damage.js";
export { avroDecompressor } from "./decompress.js";
export { constantColumn, defaultColumn, defaultValue } from "./defaults.js";
export type { Dictionary } from "./dictionary.js";
export { type EncoderOptions, type FinishedFile, ParquetEncoder } from "./encoder.js";
export { indexById, type StoredField, storedFields } from "./file-schema.js";
export type { ByteSource } from "./footer.js";
export { type ColumnMetrics, shortenBounds } from "./metrics.js";
export { openParquet, type ParquetFile, type ReaderOptions, type RowGroup } from "./reader.js";
