import { count } from "../../base/index.js";
import type { Verdict } from "../../catalog/index.js";
import { wordingOf } from "../schema/wording.js";
import type { Plan, Step } from "../transaction/plan.js";
import type { Diff } from "./diff.js";
import { listedRows } from "./rows.js";
import { table } from "./table.js";
import { oneLine, padding, paint, type Terminal, widest } from "./terminal.js";

/** One long detail does not push every cost off the screen. */
const WIDEST_DETAIL = 56;
const COLORS = new Map<string, "green" | "red">([
  ["create", "green"],
  ["add", "green"],
  ["insert", "green"],
  ["drop", "red"],
  ["delete", "red"],
  ["retire", "red"],
]);

function warningOf({ whom, protectedBy }: Verdict, subject: string): string[] {
  if (whom === undefined) return [];
  // The version's name goes inside the quotes, if the table's has any.
  const version = subject.replace(/"?$/, `_v${protectedBy}$&`);
  return [`breaks ${whom}; ${protectedBy ? `they can read ${version} instead` : "no version protects them"}`];
}

/** Whom the step breaks, each starting with "breaks", and then its notes. */
export function remarksOn({ subject, verdicts = [], notes = [] }: Step): string[] {
  return [...verdicts.flatMap((verdict) => warningOf(verdict, subject)), ...notes];
}

function stepLines(steps: readonly Step[], terminal: Terminal): string[][] {
  const verbWidth = widest(steps.map(({ verb }) => verb));
  const detailWidth = Math.min(WIDEST_DETAIL, widest(steps.map(({ detail }) => oneLine(detail))));
  return steps.map((step) => {
    const { verb, detail, cost = "metadata only" } = step;
    const text = oneLine(detail);
    const price =
      cost &&
      `${padding(text, detailWidth)}   ${paint(terminal, cost.startsWith("rewrites") ? "yellow" : "dim", cost)}`;
    const remarks = remarksOn(step).map((remark) => {
      const warns = remark.startsWith("breaks");
      return `  ${" ".repeat(verbWidth)}  ${paint(terminal, warns ? "yellow" : "dim", `${warns ? "!" : "·"} ${oneLine(remark)}`)}`;
    });
    return [
      `  ${paint(terminal, COLORS.get(verb) ?? "bold", verb)}${padding(verb, verbWidth)}  ${text}${price}`,
      ...remarks,
    ];
  });
}

/** Each step under the table that it changes. */
export function formatSteps({ steps: inOrder, versions }: Plan, terminal: Terminal): string {
  const subjects = [...new Set(inOrder.map(({ subject }) => subject))];
  const steps = subjects.flatMap((subject) => inOrder.filter((step) => step.subject === subject));
  const lines = stepLines(steps, terminal).flatMap((own, index) => {
    const { subject } = steps[index]!;
    if (subject === steps[index - 1]?.subject) return own;
    const version = versions.find((each) => each.subject === subject)?.version;
    const heading =
      paint(terminal, "bold", oneLine(subject)) +
      (version ? paint(terminal, "dim", `   version ${version - 1} → ${version}`) : "");
    return [...(index > 0 ? [""] : []), heading, ...own];
  });
  return `${lines.join("\n")}\n`;
}

/** The steps, and what came of them. */
export function formatPlan(plan: Plan, terminal: Terminal): string {
  const { committed, rewrittenFiles, changedRows, steps } = plan;
  const rewrites =
    rewrittenFiles > 0
      ? ` It rewrote ${count(rewrittenFiles, "data file")}.`
      : changedRows > 0
        ? ""
        : " No data file was rewritten.";
  const done = steps.every(({ verb }) => verb === "skip")
    ? "Nothing to do."
    : `${paint(terminal, "green", "Committed.")}${rewrites}`;
  return `${formatSteps(plan, terminal)}\n${committed ? done : `${paint(terminal, "yellow", "Dry run:")} nothing was changed.`}\n`;
}

export async function* formatDiff(diff: Diff, terminal: Terminal): AsyncGenerator<string> {
  const { columns, addedRows, removedRows, changedRows, sample } = diff;
  const heading = (text: string): string => paint(terminal, "bold", text);
  yield `${heading(oneLine(diff.table))}   ${oneLine(diff.from)} → ${oneLine(diff.to)}\n\n`;
  const steps = columns.map((change) => ({ ...wordingOf(change), subject: diff.table, cost: "" }));
  yield steps.length === 0
    ? `${heading("Columns")} are the same.\n`
    : `${heading("Columns")}\n${stepLines(steps, terminal).join("\n")}\n\n`;
  const counts = Object.entries({ added: addedRows, changed: changedRows, removed: removedRows }).filter(
    ([, rows]) => rows > 0,
  );
  yield `${heading("Rows")}${counts.length === 0 ? " are the same." : `   ${counts.map(([what, rows]) => `${rows.toLocaleString("en-US")} ${what}`).join(", ")}`}\n`;
  if (sample.rows.length === 0) return;
  const rows = {
    ...listedRows(
      sample.columns.map(({ name }) => name),
      sample.rows,
    ),
    columns: sample.columns,
  };
  const hidden = addedRows + removedRows + 2 * changedRows - sample.rows.length;
  yield* table(rows, terminal, () => (hidden > 0 ? `(${count(hidden, "more line")}; --limit shows them)` : undefined));
}
