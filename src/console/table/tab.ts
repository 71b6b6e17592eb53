import type { SessionInfo, TableInfo } from "../wire.js";

export interface TabProps {
  readonly table: TableInfo;
  readonly session: SessionInfo;
  /** What follows the tab's name in the address. */
  readonly place: readonly string[];
}
