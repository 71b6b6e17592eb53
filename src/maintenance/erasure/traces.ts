import { displayName, refNames, type StoredTable, SYSTEM_NAMESPACE } from "../../catalog/index.js";
import { type Value, valueAt } from "../../columns/index.js";
import { REJECTS, SCHEMA_CHANGES, type SystemTable, systemRows } from "../../system-tables/index.js";
import type { MaintenanceContext } from "../context.js";
import { changeOf, commitChange, type Job, loadTable, openEdit, withJob } from "../job.js";
import { dropRefs } from "./history.js";
import { deleteRejects, liveKeys, markRejects, type Reject, type RejectFilter } from "./rejects.js";

type Facts = Readonly<Record<string, unknown>>;

const TABLE_NAME = SCHEMA_CHANGES.fields.findIndex(({ name }) => name === "table_name");
const CHANGE = SCHEMA_CHANGES.fields.findIndex(({ name }) => name === "change");

function withoutDefaults(facts: Facts, names: ReadonlySet<unknown>): Facts {
  if (Array.isArray(facts.columns))
    return { ...facts, columns: facts.columns.map((column: Facts) => withoutDefaults(column, names)) };
  if (!names.has(facts.column)) return facts;
  if (facts.kind === "change_default") return { ...facts, from: null, to: null };
  return "default" in facts ? { ...facts, default: null } : facts;
}

/** Takes the named columns' defaults out of a table's rows in `_lake.schema_changes`. */
async function blankDefaults(
  job: Job,
  isOwn: (tableName: string) => boolean,
  names: ReadonlySet<string>,
): Promise<void> {
  await commitChange(job, async (log) => {
    const edit = await openEdit(job, log);
    const blanked: Value[][] = [];
    for (const live of edit.files()) {
      for await (const { columns, positions } of edit.scan(live, SCHEMA_CHANGES.fields)) {
        for (const [at, position] of positions.entries()) {
          const row = columns.map((column) => valueAt(column, at));
          const change = JSON.stringify(withoutDefaults(JSON.parse(String(row[CHANGE])) ?? {}, names));
          if (!isOwn(String(row[TABLE_NAME])) || change === row[CHANGE]) continue;
          edit.deleteAt(live.file.path, [position]);
          blanked.push(row.with(CHANGE, change));
        }
      }
    }
    if (blanked.length === 0) return undefined;
    await edit.append(systemRows(SCHEMA_CHANGES, blanked));
    return changeOf(log, edit, { operation: "overwrite" });
  });
}

/** What has been erased from a table, and may also stand in Lake's own tables. */
export interface Erased {
  readonly fieldIds: readonly number[];
  readonly deletedRows: boolean;
}

async function findLog({ catalog }: MaintenanceContext, { name }: SystemTable): Promise<StoredTable | undefined> {
  const log = await catalog.findTable(name);
  return log?.metadata.snapshots.length ? log : undefined;
}

/** Every name that the fields' columns have had, in the lake or in the source. */
function columnNames({ model }: StoredTable, fieldIds: readonly number[]): Set<string> {
  const columns = model.columns.filter(({ field, formerFieldIds }) =>
    [field.id, ...formerFieldIds].some((id) => fieldIds.includes(id)),
  );
  const inLake = model.versions.flatMap((each) => each.columns).filter(({ id }) => columns.some((c) => c.id === id));
  const inSource = model.mirror?.columns.filter(({ fieldId }) => columns.some(({ field }) => field.id === fieldId));
  return new Set([...inLake, ...(inSource ?? [])].map(({ name }) => name));
}

/** Makes the test for the `table_name` of the table's rows: its name, and those it had before that no other has now. */
async function namesOf(context: MaintenanceContext, table: StoredTable): Promise<(name: string) => boolean> {
  const current = await context.neighbours.sourceNames();
  const renames: { from: string; to: string }[] = [];
  const log = await findLog(context, SCHEMA_CHANGES);
  const edit = log && (await openEdit(context, log));
  const fields = SCHEMA_CHANGES.fields.filter(({ name }) => name === "change");
  for (const live of edit?.files() ?? [])
    for await (const { columns, length } of edit?.scan(live, fields) ?? [])
      for (let row = 0; row < length; row++) {
        const change = JSON.parse(String(valueAt(columns[0]!, row)));
        if (change?.kind === "rename_table") renames.push(change);
      }
  const unquoted = (name: string): string => name.replaceAll('"', "");
  const own = unquoted(current.get(table.uuid) ?? displayName(table.name));
  const taken = new Set([...current.values()].map(unquoted));
  const names = new Set([own]);
  for (const name of names)
    for (const { from, to } of renames)
      if (unquoted(to) === name && !taken.has(unquoted(from))) names.add(unquoted(from));
  return (name) => names.has(unquoted(name));
}

/** A reject stays if its column does, and its key shows that its row does. */
async function rejectFilter(
  context: MaintenanceContext,
  table: StoredTable,
  log: StoredTable,
  { fieldIds, deletedRows }: Erased,
): Promise<RejectFilter> {
  const [isOwn, columns] = [await namesOf(context, table), columnNames(table, fieldIds)];
  const keys = new Set<string>();
  const startMs = Date.now();
  await markRejects(await openEdit(context, log), ({ tableName, key }) => {
    if (deletedRows && isOwn(tableName) && key !== null) keys.add(key);
    return false;
  });
  const live = await liveKeys(context, (await context.catalog.findTableById(table.uuid)) ?? table, keys);
  const showsColumn = ({ column, key }: Reject): boolean =>
    columns.has(column) || [...columns].some((name) => `, ${key}`.includes(`, ${name}=`));
  const isOfDeletedRow = ({ key, atMs }: Reject): boolean => deletedRows && atMs <= startMs && !live.has(key);
  return (reject) => isOwn(reject.tableName) && (showsColumn(reject) || isOfDeletedRow(reject));
}

function hasTraces({ name }: StoredTable): boolean {
  return name.namespace[0] !== SYSTEM_NAMESPACE;
}

/** How many rows of `_lake.rejects` would go, as the table is now. */
export async function countRejects(context: MaintenanceContext, table: StoredTable, erased: Erased): Promise<number> {
  const log = hasTraces(table) && (await findLog(context, REJECTS));
  return log ? markRejects(await openEdit(context, log), await rejectFilter(context, table, log, erased)) : 0;
}

/** Takes rejected values and defaults out of Lake's own tables, and has `erase` take them out of those tables' files. */
export async function eraseTraces<T>(job: Job, erased: Erased, erase: (log: Job) => Promise<T>): Promise<T[]> {
  const table = await loadTable(job);
  const results: T[] = [];
  const eraseFrom = async (
    system: SystemTable,
    remove: (job: Job, log: StoredTable) => Promise<void>,
  ): Promise<void> => {
    const log = hasTraces(table) && (await findLog(job, system));
    if (!log) return;
    await withJob(job, log, async (its) => {
      await remove(its, log);
      await dropRefs(its, refNames);
      results.push(await erase(its));
      return results;
    });
  };
  await eraseFrom(REJECTS, async (its, log) => deleteRejects(its, await rejectFilter(job, table, log, erased)));
  const columns = columnNames(table, erased.fieldIds);
  if (columns.size > 0)
    await eraseFrom(SCHEMA_CHANGES, async (its) => blankDefaults(its, await namesOf(job, table), columns));
  return results;
}
