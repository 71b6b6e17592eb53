import type { Catalog } from "../../catalog/index.js";
import type { Storage, StorageConfig } from "../../storage/index.js";
import type { TableIO } from "../../writer/index.js";

export const DECIMAL_MARKS = ["point", "comma"] as const;
export const DATE_ORDERS = ["dmy", "mdy"] as const;

/** What settles how a file is read, where looking at it does not. Each is the flag of `lake load` by that name. */
export interface ReadOptions {
  readonly format?: "csv" | "jsonl" | "parquet" | undefined;
  readonly encoding?: string | undefined;
  /** One ASCII character. */
  readonly delimiter?: string | undefined;
  /** With `false`, a quote is a character like any other. */
  readonly quotes?: boolean | undefined;
  readonly keepSpaces?: boolean | undefined;
  /** Counted from 1. */
  readonly headerLine?: number | undefined;
  /** The names, for a file without a header. */
  readonly columns?: readonly string[] | undefined;
  /** Rows below the header, and lines at the end. With 0, even rows of units or totals are loaded. */
  readonly skipFirst?: number | undefined;
  readonly skipLast?: number | undefined;
  readonly null?: readonly string[] | undefined;
  readonly decimal?: (typeof DECIMAL_MARKS)[number] | undefined;
  readonly dates?: (typeof DATE_ORDERS)[number] | undefined;
  /** Columns that stay text, whatever they look like. */
  readonly text?: readonly string[] | undefined;
}

export interface LoadOptions extends ReadOptions {
  /** Old name to new, in the table and in the file alike. */
  readonly renames?: ReadonlyMap<string, string> | undefined;
  /** What to do with a file whose rows the table has had from another file, or from an earlier version of it. */
  readonly repeats?: "load" | "skip" | undefined;
  /** Loads a file although the table has had it. */
  readonly force?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface LoadContext {
  readonly catalog: Catalog;
  readonly io: TableIO;
  /** Where the files to load are read from. By default the storage of `io`. */
  readonly inputStorage?: Storage | undefined;
  /** For worker threads, which open the storage themselves. */
  readonly storage: StorageConfig;
  readonly cacheDir: string;
  readonly memoryBytes: number;
}
