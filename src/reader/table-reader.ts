import { isLakeError, LakeError, messageOf } from "../base/index.js";
import type { Storage } from "../storage/index.js";
import { Cache } from "./cache.js";

/** How many small files are fetched at once. */
export const READS_AT_ONCE = 16;

/** Where files come from, and what is remembered of them. Files never change, so nothing in the cache goes stale. */
export interface TableReader {
  readonly storage: Storage;
  readonly cache: Cache;
}

/** The default is for a reader that lasts for one walk through a table's manifests. */
export function tableReader(storage: Storage, memoryBytes = 64 * 1024 * 1024): TableReader {
  return { storage, cache: new Cache(memoryBytes) };
}

/** Names the file in an error about its bytes. */
export async function decoding<T>(path: string, decode: () => T | Promise<T>): Promise<T> {
  try {
    return await decode();
  } catch (error) {
    if (isLakeError(error) && error.kind !== "invalid") throw error;
    if (isLakeError(error) && error.message.includes(path)) throw error;
    const fix = isLakeError(error) ? error.fix : undefined;
    throw new LakeError("invalid", `Cannot read ${path}: ${messageOf(error)}`, { fix, cause: error });
  }
}
