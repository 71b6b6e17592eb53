import { looksLikeSecret, type Problem } from "../base/index.js";
import { callOn, displayName, type Policy, tableRenameBreaks, type Verdict } from "../catalog/index.js";
import type { Forecast, TableForecast } from "../mirror/index.js";
import type { RecordedChange } from "../system-tables/index.js";

export interface JudgedChange extends Omit<RecordedChange, "atMs"> {
  readonly breaking: boolean;
  /** The version that old readers can use, such as `public.orders_v1`. The table before the migration is version 1. */
  readonly protectedBy: string | undefined;
  /** Whom it breaks and what they can do, in whole sentences. */
  readonly effects: readonly string[];
  /** The column that it concerns does not reach the lake as it is. */
  readonly hidden: "left out" | "masked" | undefined;
  /** What it brings into the lake under a name like a secret's: columns, or else the table itself. */
  readonly secrets: readonly string[];
}

export interface Report {
  readonly changes: readonly JudgedChange[];
  readonly stopped: readonly Problem[];
  readonly warnings: readonly string[];
  /** How the command failed. The changes are then those that it had committed. */
  readonly failure: string | undefined;
}

type Change = RecordedChange["change"];

/** The source's change that lies behind each kind of change to the lake's schema. */
const CAUSES: Readonly<Record<Verdict["change"]["kind"], string | undefined>> = {
  add: "add_column",
  drop: "drop_column",
  rename: "rename_column",
  widen: "change_type",
  retype: "change_type",
  "set-required": "change_not_null",
  "set-optional": "change_not_null",
  move: undefined,
};

export function passes({ changes, stopped, failure }: Report): boolean {
  return !changes.some(({ breaking }) => breaking) && stopped.length === 0 && failure === undefined;
}

/** Gives every verdict that somebody would notice to one change: its column's, or else the table's last. */
function verdictsByChange({ changes, verdicts }: TableForecast): Map<RecordedChange | undefined, Verdict[]> {
  const given = new Map<RecordedChange | undefined, Verdict[]>();
  for (const verdict of verdicts.filter(({ warning }) => warning)) {
    const { change: judged } = verdict;
    const names: unknown[] = [judged.path[0], ...("was" in judged ? [judged.was.name] : [])];
    const ofColumn = names.flatMap((name) => changes.filter(({ change }) => change.column === name));
    const ofKind = ofColumn.filter(({ change }) => change.kind === CAUSES[judged.kind]);
    const cause = ofKind.find((each) => !given.has(each)) ?? ofKind[0] ?? ofColumn[0] ?? changes.at(-1);
    given.set(cause, [...(given.get(cause) ?? []), verdict]);
  }
  return given;
}

function secretsIn({ table, change }: RecordedChange, { columns }: TableForecast): string[] {
  const secrets = columns
    .filter(({ source, mask }) => !mask && looksLikeSecret(source.name, source.type.sql))
    .map(({ source }) => source.name);
  if (change.kind !== "add_table") {
    const brings = ["add_column", "rename_column", "change_generated"].includes(change.kind);
    return [...new Set(secrets)].filter((name) => brings && name === change.column);
  }
  if (secrets.length > 0) return [...new Set(secrets)];
  const isShown = ({ column }: { column: string }): boolean =>
    columns.some(({ source, mask }) => source.name === column && !mask);
  // Whoever hides a column of it has seen to it.
  const isHidden = !(change.columns as { column: string }[]).every(isShown);
  return !isHidden && looksLikeSecret(table.slice(table.indexOf(".") + 1), "text") ? [table] : [];
}

function hiddenAs({ kind, column }: Change, { columns }: TableForecast): JudgedChange["hidden"] {
  if (column === undefined || kind === "drop_column") return undefined;
  const shown = columns.findLast(({ source }) => source.name === column);
  return shown ? shown.mask && "masked" : "left out";
}

function holdOf({ table }: TableForecast): string[] {
  const hold = table?.model.hold;
  if (!table || !hold) return [];
  const rows = hold.frozen ? "and its rows wait too" : "with live rows";
  return [
    `${displayName(table.name)} stays at version ${hold.version}, ${rows}, until ${callOn(table.name, "adopt_version")}.`,
  ];
}

/** `lostNames` are those whose loss is breaking. */
function judgeTable(forecast: TableForecast, lostNames: Forecast["lostNames"]): JudgedChange[] {
  const given = verdictsByChange(forecast);
  return forecast.changes.map((recorded) => {
    const { table, change, copyReason } = recorded;
    const verdicts = given.get(recorded) ?? [];
    const breaks = verdicts.some((verdict) => verdict.breaks);
    const lost = change.kind === "rename_table" ? lostNames.get(String(change.from)) : undefined;
    const versions = verdicts.map(({ protectedBy }) => protectedBy ?? 0);
    const version = versions.length > 0 && !lost ? Math.min(...versions) : 0;
    return {
      table,
      change,
      copyReason,
      breaking: breaks || lost !== undefined,
      protectedBy: version > 0 && forecast.table ? `${displayName(forecast.table.name)}_v${version}` : undefined,
      effects: [
        ...(lost ? [`Renaming ${lost} breaks queries that name it. No version protects them.`] : []),
        ...verdicts.flatMap(({ warning }) => warning ?? []),
        ...(breaks ? holdOf(forecast) : []),
      ],
      hidden: hiddenAs(change, forecast),
      secrets: secretsIn(recorded, forecast),
    };
  });
}

/** Each change with the catalog's verdicts on it, by table. */
export function judgedChanges({ tableChanges, tables, lostNames }: Forecast, policy: Policy): JudgedChange[] {
  // A new name can bring a table under other options, and is then the one cause of its verdicts.
  const others = new Set(tableChanges);
  const named = tables.map((forecast) => {
    const own = tableChanges.filter((each) => each.table === forecast.name && others.delete(each));
    return { ...forecast, changes: [...own, ...forecast.changes] };
  });
  const rest = { name: "", changes: [...others], verdicts: [], table: undefined, columns: [] };
  return [rest, ...named]
    .flatMap((forecast) => judgeTable(forecast, tableRenameBreaks(policy.compatibility) ? lostNames : new Map()))
    .sort((a, b) => a.table.localeCompare(b.table, "en"));
}
