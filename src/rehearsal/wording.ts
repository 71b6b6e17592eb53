import { count } from "../base/index.js";
import type { JudgedChange, Report } from "./report.js";

type Change = JudgedChange["change"];

const listed = (items: readonly unknown[]): string => new Intl.ListFormat("en").format(items.map(String));

/** Defaults and comments are not quoted, since they can hold anything. */
const TITLES: Readonly<Record<string, (change: Change) => string>> = {
  add_table: () => "New table",
  drop_table: () => "Drop the table",
  leave_out_table: () => "The table is no longer chosen",
  rename_table: ({ from, to }) => `Rename the table ${from} to ${to}`,
  add_column: ({ column, type }) => `Add ${column} (${type})`,
  drop_column: ({ column }) => `Drop ${column}`,
  rename_column: ({ from, to }) => `Rename ${from} to ${to}`,
  change_type: ({ column, from, to }) => `Change ${column} from ${from} to ${to}`,
  change_not_null: ({ column, to }) => (to ? `Make ${column} NOT NULL` : `Let ${column} be NULL`),
  change_default: ({ column }) => `Change the default of ${column}`,
  change_comment: ({ column }) => `Change the comment on ${column ?? "the table"}`,
  change_generated: ({ column }) => `Change whether ${column} is generated`,
  change_key: ({ to }) => (Array.isArray(to) ? `Make ${listed(to)} the primary key` : "Drop the primary key"),
  add_partition: ({ partition }) => `Add the partition ${partition}`,
  remove_partition: ({ partition }) => `Remove the partition ${partition}`,
  rename_enum_label: ({ from, to }) => `Rename the enum label ${from} to ${to}`,
  change_composite_type: () => "Change a composite type",
  rewrite_rows: () => "Rewrite the rows",
};

export function titleOf({ change }: JudgedChange): string {
  return TITLES[change.kind]?.(change) ?? change.kind.replaceAll("_", " ");
}

/** What the lake has to do for it. */
export function costOf({ change: { kind }, copyReason, hidden }: JudgedChange): string {
  if (kind === "drop_table" || kind === "leave_out_table") return "The lake keeps its rows, and stops following it.";
  const column = hidden ? ` The column is ${hidden}.` : "";
  if (copyReason === undefined) return `Metadata only.${column}`;
  return kind === "add_table" ? "It is copied once." : `A new copy, because ${copyReason}.${column}`;
}

/** Whom it breaks, and what it gives away. */
export function risksOf({ table, effects, secrets }: JudgedChange): string[] {
  if (secrets.length === 0) return [...effects];
  const fix = secrets.includes(table) ? `leave it out with "!${table}"` : "hide that with exclude or mask";
  const looks = secrets.length === 1 ? "looks like a secret" : "look like secrets";
  return [...effects, `${listed(secrets)} ${looks}, and would reach the lake. In lake.yaml, ${fix}.`];
}

export function summaryOf({ changes, stopped, failure }: Report): string {
  const tablesWith = (test: (change: JudgedChange) => unknown): number =>
    new Set(changes.filter(test).map(({ table }) => table)).size;
  const [breaking, copied] = [changes.filter((each) => each.breaking).length, tablesWith((each) => each.copyReason)];
  const secrets = changes.flatMap((each) => each.secrets).length;
  const sentences = [
    failure,
    changes.length > 0 &&
      `${count(changes.length, "change")} to ${count(tablesWith(Boolean), "table")}, ${breaking || "none"} breaking.`,
    changes.length + stopped.length === 0 &&
      (failure ? "It had committed no change to the lake." : "Nothing would change in the lake."),
    copied > 0 && `${count(copied, "table")} would be copied.`,
    stopped.length > 0 && `${count(stopped.length, "table")} would stop.`,
    secrets > 0 && `${count(secrets, "likely secret")} would reach the lake.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** The report's warnings, and what its reader must know to take it rightly. */
export function notesOf({ changes, warnings }: Report): string[] {
  const namesVersion = changes.some(({ protectedBy }) => protectedBy);
  const versions =
    "Here, version 1 is the table as it is before this migration. For its number in your lake, run lake history.";
  return [...warnings, ...(namesVersion ? [versions] : [])];
}
