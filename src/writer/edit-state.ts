import type { FormatVersion, PartitionSpec, Snapshot, TableMetadata } from "../format/index.js";
import type { TableReader } from "../reader/index.js";
import type { LiveFile, SnapshotState } from "./snapshot-state.js";

/** An edit as the code that turns it into a snapshot sees it. */
export interface EditState {
  readonly io: TableReader;
  readonly metadata: TableMetadata | undefined;
  readonly formatVersion: FormatVersion;
  readonly specs: readonly PartitionSpec[];
  readonly parent: Snapshot | undefined;
  readonly base: SnapshotState;
  /** The data files that the snapshot will have, by path. */
  readonly files: ReadonlyMap<string, LiveFile>;
  /** A location for a new file, which the edit will remove if it is discarded. */
  newUrl(folder: "data" | "metadata", suffix: string): string;
}
