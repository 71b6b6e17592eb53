import { LakeError } from "../../base/index.js";
import type { StoredTable } from "../../catalog/index.js";
import {
  findSnapshot,
  type RowSet,
  type Schema,
  type Snapshot,
  type TableMetadata,
  withMappingOf,
} from "../../format/index.js";
import {
  type Filter,
  mayMatch,
  planScan,
  readDeletedRows,
  type ScanTask,
  type TableReader,
} from "../../reader/index.js";
import { sqlType } from "../engine/duck-types.js";
import type { Engine } from "../engine/engine.js";
import { literal } from "../engine/literals.js";
import { quoteName } from "../syntax/tokens.js";
import { bitmapShift, filesPerBitmap, liveRowTests } from "./deleted-rows.js";
import { enoughFiles } from "./first-rows.js";
import { type Layout, pathList, readLayouts } from "./layouts.js";
import type { LocalFiles } from "./local-files.js";

/** A table's rows at one point, under one schema. */
export interface Source {
  /** For messages. */
  readonly label: string;
  /** The table whose files these are. */
  readonly stored: StoredTable;
  readonly metadata: TableMetadata;
  readonly schema: Schema;
  readonly snapshot: Snapshot | undefined;
  /** Adds the columns FILE_COLUMN and POSITION_COLUMN, which say where each row lies. */
  readonly located?: boolean;
  /** Leaves out the files for which it is false. */
  readonly keeps?: ((task: ScanTask) => boolean) | undefined;
}

export interface Scan {
  readonly select: string;
  /** The files that are read, as FILE_COLUMN counts them. */
  readonly tasks: readonly ScanTask[];
  readonly liveFileCount: number;
}

export interface ScanContext {
  readonly engine: Engine;
  readonly reader: TableReader;
  readonly files: LocalFiles;
  /** The DuckDB schema in which the scan may make tables. */
  readonly home: string;
}

export const FILE_COLUMN = "_lake_file";
export const POSITION_COLUMN = "_lake_position";

/** Files that one call of `read_parquet` reads. */
interface Group {
  readonly layout: Layout;
  /** The files' `bitmapShift`. Undefined where no row is deleted. */
  readonly shift: number | undefined;
  readonly members: number[];
}

export function columnNames({ schema, located }: Source): string[] {
  return [...schema.fields.map(({ name }) => quoteName(name)), ...(located ? [FILE_COLUMN, POSITION_COLUMN] : [])];
}

/** A query with the source's columns and no rows. */
export function emptySelect({ schema, located }: Source): string {
  const types = [...schema.fields.map(({ type }) => sqlType(type)), ...(located ? ["INTEGER", "BIGINT"] : [])];
  return `SELECT ${types.map((type) => `NULL::${type}`).join(", ")} WHERE false`;
}

function filterSql(filter: Filter, schema: Schema, layout: Layout): string {
  if ("filters" in filter) {
    const parts = filter.filters.map((part) => filterSql(part, schema, layout));
    return `(${parts.join(` ${filter.kind} `) || filter.kind === "and"})`;
  }
  const column = layout.columns[schema.fields.findIndex(({ id }) => id === filter.fieldId)];
  if (column === undefined) return "true";
  if (filter.kind === "in") return `${column} IN (${filter.values.map((value) => literal(filter.type, value))})`;
  if ("value" in filter) return `${column} ${filter.kind} ${literal(filter.type, filter.value)}`;
  return `${column} IS ${filter.kind === "is-null" ? "" : "NOT "}NULL`;
}

/**
 * The sample of everything is a wall that no condition of the query's can be pushed through, to where a cast might
 * fail on a deleted row. The harmless ones are repeated inside it.
 */
function withoutDeleted(select: string, liveTest: string, condition: string): string {
  return `SELECT * FROM (${select} WHERE ${condition} AND ${liveTest}) USING SAMPLE 100% (system)`;
}

function groupFiles(layouts: readonly Layout[], deleted: readonly (RowSet | undefined)[]): Group[] {
  const groups: Group[] = [];
  const open = new Map<string, Group>();
  for (const [index, layout] of layouts.entries()) {
    const shift = deleted[index] && bitmapShift(deleted[index].rowCount);
    const key = `${shift} ${layout.key}`;
    const group = open.get(key) ?? { layout, shift, members: [] };
    if (group.members.push(index) === 1) groups.push(group);
    if (shift !== undefined && group.members.length === filesPerBitmap(shift)) open.delete(key);
    else open.set(key, group);
  }
  return groups;
}

/** A past snapshot may hold imported files that know a column by a name which another has taken since. */
function asOfSnapshot({ stored, metadata, snapshot }: Source): TableMetadata {
  const id = snapshot?.["snapshot-id"];
  const isHead = Object.values(stored.metadata.refs).some((ref) => ref.type === "branch" && ref["snapshot-id"] === id);
  const schemaId = isHead ? undefined : findSnapshot(stored.metadata, id)?.["schema-id"];
  return schemaId === undefined ? metadata : withMappingOf(metadata, stored.metadata.schemas, schemaId);
}

/** Plans the query that gives DuckDB the source's live rows, from the files that may hold any that pass the filter. */
export async function planSource(
  { engine, reader, files, home }: ScanContext,
  source: Source,
  filter: Filter,
  limit?: number,
): Promise<Scan> {
  const { metadata, schema, snapshot, keeps = () => true } = source;
  const specs = new Map(metadata["partition-specs"].map((spec) => [spec["spec-id"], spec]));
  const live = await planScan(reader, asOfSnapshot(source), snapshot);
  const matching = live
    .filter((task) => keeps(task) && mayMatch(task.file, specs.get(task.file.specId), filter))
    .sort((a, b) => a.sequenceNumber - b.sequenceNumber);
  const tasks = limit === undefined ? matching : enoughFiles(matching, limit);
  const dataFiles = tasks.map(({ file }) => file);
  const foreign = dataFiles.find(({ format }) => format !== "PARQUET");
  if (foreign)
    throw new LakeError("invalid", `${source.label} has ${foreign.format} files, and Lake reads only Parquet.`);
  for (const { path } of dataFiles) reader.storage.checkReach(path);
  const paths = await files.pathsOf({ label: source.label, uuid: source.stored.uuid }, dataFiles);
  // An equality delete may compare a column that a version or branch lacks.
  const { deleted } = await readDeletedRows(reader, tasks, source.stored.metadata.schemas);
  const layouts = await readLayouts(engine, schema, tasks, paths);

  const ordered: ScanTask[] = [];
  const selects: string[] = [];
  for (const { layout, shift, members } of groupFiles(layouts, deleted)) {
    const location = source.located ? [`file_index::INTEGER + ${ordered.length}`, "file_row_number"] : [];
    // Left alone, DuckDB takes every file to be as large as the first, and may build a join on the wrong side.
    const rowCount = members.reduce((total, index) => total + dataFiles[index]!.recordCount, 0);
    // Other writers leave NaN out of a row group's bounds, so DuckDB must not conclude from those that there is none.
    const from = `read_parquet(${pathList(members.map((index) => paths[index]!))}, hive_partitioning = false, can_have_nan = true, explicit_cardinality = ${rowCount}) AS file(${layout.aliases})`;
    const select = `SELECT ${[...layout.columns, ...location].join(", ")} FROM ${from}`;
    for (const index of members) ordered.push(tasks[index]!);
    if (shift === undefined) selects.push(select);
    else {
      const sets = members.map((index) => deleted[index]!);
      for (const test of await liveRowTests(engine, `${home}_deleted_${selects.length}`, sets, shift))
        selects.push(withoutDeleted(select, test, filterSql(filter, schema, layout)));
    }
  }
  return { select: unionOf(selects) ?? emptySelect(source), tasks: ordered, liveFileCount: live.length };
}

/** Balanced, since DuckDB limits how deep a query may nest. */
function unionOf(selects: readonly string[]): string | undefined {
  if (selects.length < 2) return selects[0];
  const half = selects.length >> 1;
  return `(${unionOf(selects.slice(0, half))}) UNION ALL (${unionOf(selects.slice(half))})`;
}
