import type { Value } from "../../columns/index.js";
import type { Field, PartitionSpec, Type } from "../../format/index.js";
import type { DataFile } from "../../writer/index.js";

export const MAX_COLUMNS = 2000;

export interface FileColumn {
  readonly name: string;
  /** Undefined if it has no value. */
  readonly type: Type | undefined;
}

/** Where a file's rows go. Plain data, as it reaches worker threads. */
export interface Destination {
  readonly folder: string;
  /** All of the table's. */
  readonly fields: readonly Field[];
  readonly spec: PartitionSpec | undefined;
  /** For each of the file's columns. */
  readonly targets: readonly Field[];
  /** The rows in so many bytes at the start of a text file are left out. */
  readonly skippedBytes: number;
  /** What every row gets, such as the file's name. */
  readonly stamps: readonly (readonly [Field, Value])[];
}

/** What loading needs of a file in any format. */
export interface FeedFile {
  /** Each as a text that is equal for equal rows. */
  firstRows(rowCount: number): Promise<readonly string[]>;
  /** A guess, perhaps, from the first rows. `typeInTable` is preferred for a column whose values it can hold. */
  columns(typeInTable: (name: string) => Type | undefined): Promise<FileColumn[]>;
  /** Undefined if the guess was wrong. Nothing is left behind then, and the next guess is better. */
  write(destination: Destination): Promise<DataFile[] | undefined>;
  /** What the user should know of how it was read, in sentences. */
  notes(): string[];
  close(): Promise<void>;
}
