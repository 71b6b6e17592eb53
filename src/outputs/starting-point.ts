import { randomUUID } from "node:crypto";
import type { Catalog, StateChange, StoredTable } from "../catalog/index.js";
import { currentSnapshot, sameJson } from "../format/index.js";
import type { OutputConfig } from "./config.js";
import { passed, sendingOf, versionAt } from "./history.js";
import { layoutOf } from "./layout.js";
import { type Cursor, OutputState } from "./state.js";
import { tableFilter } from "./table-filter.js";

/** For a table of which the receiver knows nothing. */
export function freshCursor({ name }: Pick<StoredTable, "name">): Cursor {
  return { chosenAs: name, sequence: 0, version: "0", notices: 0 };
}

function startingCursor(config: OutputConfig, table: StoredTable): Cursor {
  if (config.kind === "search") return freshCursor(table);
  const snapshot = currentSnapshot(table.metadata);
  if (config.initialRows === "all")
    return { ...freshCursor(table), sending: sendingOf(table.metadata, snapshot, "0", "start") };
  const layout = layoutOf(table, undefined, undefined);
  return { ...freshCursor(table), ...passed(snapshot, versionAt(table.metadata, snapshot, "0")), layout };
}

/**
 * The state that makes an output start from the tables as they are now. It is needed when the output is new, and when its
 * `tables` have changed. Whichever table has no cursor after that is new, and is delivered from its first commit.
 */
export async function startingState(catalog: Catalog, config: OutputConfig): Promise<StateChange[]> {
  const state = new OutputState(catalog, config.id);
  const record = await state.record();
  if (sameJson(record?.tables, config.tables)) return [];
  const [cursors, isChosen] = [await state.cursors(), tableFilter(config.tables)];
  const fresh = { epoch: randomUUID(), troubled: [], notices: [], gaps: [] };
  const changes = [state.recordChange({ ...fresh, ...record, tables: config.tables })];
  for (const entry of await catalog.allTables()) {
    const cursor = cursors.get(entry.uuid);
    if (!cursor && isChosen(entry.name))
      changes.push(state.cursorChange(entry.uuid, startingCursor(config, await catalog.loadEntry(entry))));
    if (cursor && !isChosen(entry.name) && !isChosen(cursor.chosenAs))
      changes.push(state.cursorChange(entry.uuid, undefined));
  }
  return changes;
}
