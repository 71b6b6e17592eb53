import type { LiveFile, Matches, TableEdit } from "../../writer/index.js";
import type { MirroredColumn } from "../options/layout.js";
import type { AdditionTerms } from "./additions.js";
import type { Draft } from "./draft.js";
import type { ChangeRun, Trace } from "./net-changes.js";

/** A run of one leaf's changes, which the table has just taken. */
export interface AppliedRun extends Pick<AdditionTerms, "edit" | "columns" | "complete"> {
  readonly leaf: number;
  readonly run: ChangeRun;
  readonly identity: readonly MirroredColumn[];
  readonly trace: Trace;
  /** The table's rows that the run removed. */
  readonly matches: Matches;
}

/** Hears what a replay does to a table, transaction by transaction. An `xid` is undefined where nothing announced it. */
export interface Observer {
  applied(run: AppliedRun): Promise<void>;
  /** The source has lost all rows of these files, which the edit still has. */
  losing(draft: Draft, edit: TableEdit, files: readonly LiveFile[], xid: number | undefined): Promise<void>;
  /** All earlier rows have been applied, and the shape is about to change. */
  reshaping(xid: number | undefined): void;
  /**
   * In a replay `upTo` a copy: the migration has given the rows values in these fields that only the copy knows, and has
   * left all others alone. Whether the replay is to go on without them.
   */
  doesWithout(fieldIds: readonly number[], draft: Draft): boolean;
  /** After the last of some statements that follow each other in one transaction. */
  reshaped(draft: Draft, edit: TableEdit, xid: number | undefined): Promise<void>;
}
