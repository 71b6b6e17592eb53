import type { StoredTable } from "../catalog/index.js";
import type { Cursor, MirrorNotice } from "./state.js";
import type { Step, Turn } from "./step.js";

export interface SinkTurn extends Turn {
  readonly table: StoredTable;
  readonly step: Exclude<Step, { kind: "pass" }>;
  readonly cursor: Cursor;
}

/**
 * One kind of receiver. The cursor is stored before each call. A call may be repeated after any failure or restart, with
 * the same arguments, and must then come to the same end.
 */
export interface Sink {
  /** Whether it knows this table's rows by their place in a file. */
  followsMoves(cursor: Cursor): boolean;
  /** Returns the cursor after the step. */
  take(turn: SinkTurn): Promise<Cursor>;
  /** The table has left the catalog. */
  drop(uuid: string, cursor: Cursor): Promise<void>;
  announce?(notice: MirrorNotice): Promise<void>;
  /** Looks at the receiver, and gives new cursors for the tables that it has lost, or holds wrong. */
  audit?(cursors: ReadonlyMap<string, Cursor>): Promise<ReadonlyMap<string, Cursor>>;
  close(): Promise<void>;
}
