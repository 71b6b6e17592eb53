import { type Value, valueAt } from "../../columns/index.js";
import { SCHEMA_CHANGES, systemRows } from "../../system-tables/index.js";
import { changeOf, commitChange, type Job, openEdit } from "../job.js";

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
export async function blankDefaults(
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
