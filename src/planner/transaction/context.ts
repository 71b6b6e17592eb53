import type { TableIO } from "../../writer/index.js";
import type { EngineOptions } from "../engine/engine.js";
import type { Transaction } from "./transaction.js";

export interface FileCacheOptions {
  /** Copies of a table's files lie in `files/<table UUID>` under it, and may be deleted at any time. */
  readonly folder: string;
  readonly limitBytes: number;
}

/** All that running a statement needs. */
export interface Context {
  readonly transaction: Transaction;
  readonly io: TableIO;
  readonly engine: EngineOptions;
  readonly fileCache: FileCacheOptions;
  /** Stands in for main in every table that has it. */
  readonly branch: string | undefined;
}
