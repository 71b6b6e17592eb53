import { count, printable } from "../base/index.js";
import { type JudgedChange, passes, type Report } from "./report.js";
import { costOf, notesOf, risksOf, summaryOf, titleOf } from "./wording.js";

export type Format = "text" | "markdown" | "json";

/** GitHub takes a comment of up to 65,536 characters. */
const MARKDOWN_SECTION_CHARACTERS = 20_000;

function asText(report: Report): string {
  const lines = report.changes.flatMap((change, at) => [
    ...(report.changes[at - 1]?.table === change.table ? [] : ["", change.table]),
    `  ${change.breaking ? "BREAKING: " : ""}${titleOf(change)}. ${costOf(change)}`,
    ...risksOf(change).map((risk) => `    ${risk}`),
  ]);
  const stops = report.stopped.flatMap(({ table, cause, fix }) => [
    "",
    table,
    `  STOPS: ${cause}`,
    ...(fix ? [`    ${fix}`] : []),
  ]);
  const notes = notesOf(report).flatMap((note) => ["", note]);
  return printable([summaryOf(report), ...lines, ...stops, ...notes].join("\n"));
}

/** Names come from the migration. They must not become markup, a link, a mention or another cell. */
function escaped(text: string): string {
  return printable(text)
    .replace(/\s+/g, " ")
    .replace(/[\\`*[\]<>|~&$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, "\\$&")
    .replace(/[@#]|:(?=\/\/)|(?<=www)\./g, "$&<!---->");
}

function fitting(lines: readonly string[], noun: string): string[] {
  let characters = 0;
  const shown = lines.filter((line) => {
    characters += line.length + 1;
    return characters <= MARKDOWN_SECTION_CHARACTERS;
  });
  return shown.length < lines.length
    ? [...shown, "", `And ${count(lines.length - shown.length, `more ${noun}`)}.`]
    : shown;
}

function markdownRow(change: JudgedChange): string {
  const risks = `${change.breaking ? "**Breaking.** " : ""}${escaped(risksOf(change).join(" "))}`;
  return `| ${[change.table, titleOf(change), costOf(change)].map(escaped).join(" | ")} | ${risks} |`;
}

function asMarkdown(report: Report): string {
  const urgency = (change: JudgedChange): number =>
    [change.breaking, change.secrets.length > 0, change.effects.length > 0, change.copyReason, true].findIndex(Boolean);
  const rows = report.changes.toSorted((a, b) => urgency(a) - urgency(b)).map(markdownRow);
  const stops = report.stopped.map(({ table = "", cause, fix = "" }) =>
    `- **${escaped(table)} would stop.** ${escaped(`${cause} ${fix}`)}`.trimEnd(),
  );
  const sections = [
    [`### Lake rehearsal ${passes(report) ? "passed" : "failed"}`],
    [escaped(summaryOf(report))],
    fitting(stops, "table"),
    rows.length > 0 ? ["| table | change | in the lake | risk |", "|---|---|---|---|", ...fitting(rows, "change")] : [],
    fitting(
      notesOf(report).map((note) => `- ${escaped(note)}`),
      "note",
    ),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

function asJson({ changes, stopped, warnings, failure }: Report): string {
  const json = {
    changes: changes.map(({ table, change, copyReason, breaking, protectedBy, secrets }) => ({
      table,
      change: { ...change, table },
      copied: copyReason !== undefined,
      copy_reason: copyReason ?? null,
      breaking,
      protected_by: protectedBy ?? null,
      secrets,
    })),
    stopped: stopped.map(({ table, cause, fix }) => ({ table, reason: cause, fix: fix ?? null })),
    warnings,
    failure: failure ?? null,
  };
  return JSON.stringify(json, null, 2);
}

export function formatReport(report: Report, format: Format): string {
  return { text: asText, markdown: asMarkdown, json: asJson }[format](report);
}
