import {
  type Catalog,
  changeJson,
  columnJson,
  displayName,
  schemaChanges,
  type TableChange,
} from "../../catalog/index.js";
import { currentSchema, type Field } from "../../format/index.js";
import {
  appendTo,
  COMMITS,
  commitRows,
  ensureSystemTable,
  type RecordedChange,
  SCHEMA_CHANGES,
  schemaChangeRows,
} from "../../system-tables/index.js";
import type { TableIO } from "../../writer/index.js";
import type { Evolution } from "../tables/evolution.js";

type Change = RecordedChange["change"];

/** In the words that a mirror of tables uses, but with the lake's types. */
function changesOf({ target, fields, successors }: Evolution, key: readonly number[]): Change[] {
  const keyNames = (ids: readonly number[], among: readonly Field[]): string[] | null =>
    ids.length > 0 ? ids.flatMap((id) => among.find((field) => field.id === id)?.name ?? []) : null;
  const to = keyNames(key, fields);
  if (!target.table?.model.mirror)
    return [{ kind: "add_table", columns: fields.map((field) => columnJson(field, field.name)), key: to }];
  const before = currentSchema(target.table.metadata);
  const from = keyNames(target.table.model.mirror.key, before.fields);
  return [
    ...schemaChanges(before, { type: "struct", fields }, successors).map(changeJson),
    ...(JSON.stringify(from) === JSON.stringify(to) ? [] : [{ kind: "change_key", from, to }]),
  ];
}

/** A refresh that changes its table. */
export interface Entry {
  readonly mirror: string;
  readonly evolution: Evolution;
  /** Field IDs. */
  readonly key: readonly number[];
  readonly startedAtMs: number;
  readonly rowCount: number;
  /** The whole result was read, and not just a window of it. */
  readonly isCopy: boolean;
}

/** The rows of `_lake.commits` and `_lake.schema_changes` that belong in the refresh's commit. */
export async function journal(catalog: Catalog, io: TableIO, entry: Entry): Promise<TableChange[]> {
  const { mirror, evolution, rowCount, isCopy } = entry;
  const [atMs, table] = [Date.now(), displayName(evolution.target.name)];
  for (const each of [COMMITS, SCHEMA_CHANGES]) await ensureSystemTable(catalog, each);
  const commit = {
    atMs,
    position: null,
    previous: null,
    tables: 1,
    changes: isCopy ? 0 : rowCount,
    copiedRows: isCopy ? rowCount : 0,
    lagSeconds: null,
    slotBytes: null,
    durationMs: atMs - entry.startedAtMs,
  };
  const copyReason = isCopy ? "its query was read whole" : undefined;
  const changes = changesOf(evolution, entry.key).map((change) => ({ atMs, table, change, copyReason }));
  return [
    await appendTo(catalog, io, COMMITS, { rows: commitRows(mirror, [commit]) }),
    ...(changes.length > 0
      ? [await appendTo(catalog, io, SCHEMA_CHANGES, { rows: schemaChangeRows(mirror, changes) })]
      : []),
  ];
}
