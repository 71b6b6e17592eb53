import { loadRehearsalConfig } from "../../src/lake/index.js";
import { formatReport, type Report, rehearse } from "../../src/rehearsal/index.js";
import type { TestMirror } from "./mirror.js";

/** Rehearses in this process. An error of the migration fails the test. */
export async function rehearsalOf(configFile: string, url: string, migrate: () => Promise<unknown>): Promise<Report> {
  const config = await loadRehearsalConfig(configFile, { url }, {});
  return rehearse(config, () => migrate().then(() => undefined), new AbortController().signal);
}

/** What a migration did to the lake, in a form that a mirror and a rehearsal can both give. Each line starts with a table. */
export interface Judgement {
  readonly changes: string[];
  /** Whom the changes of columns break, and the version that protects them. */
  readonly verdicts: string[];
  readonly stopped: string[];
}

function changeLine({ table, copied, copy_reason, ...change }: Record<string, unknown>): string {
  return `${table} ${JSON.stringify(change)} copied: ${copied} (${copy_reason})`;
}

/** `versions` has the number of versions that each lake table had before, since a rehearsal begins at 1. */
export function foreseen(report: Report, versions: ReadonlyMap<string, number> = new Map()): Judgement {
  const { changes, stopped } = JSON.parse(formatReport(report, "json"));
  const renumbered = (sentence: string): string =>
    sentence.replace(
      /(?<=They can read )(.*)_v(\d+)/,
      (_, name, n) => `${name}_v${Number(n) + (versions.get(name) ?? 1) - 1}`,
    );
  return {
    changes: changes.map(({ change, copied, copy_reason }) => changeLine({ ...change, copied, copy_reason })).sort(),
    verdicts: report.changes
      .filter(({ change }) => change.kind !== "rename_table")
      .flatMap(({ table, effects }) => effects.map((effect) => `${table}: ${renumbered(effect)}`))
      .sort(),
    stopped: stopped.map(({ table }) => table).sort(),
  };
}

/** What the mirror has recorded and logged since it had so many changes and lines. */
export async function happened(mirror: TestMirror, since: { changes: number; lines: number }): Promise<Judgement> {
  const { tables } = await mirror.status();
  return {
    changes: (await mirror.schemaChanges()).slice(since.changes).map(changeLine).sort(),
    verdicts: mirror.logged
      .slice(since.lines)
      .flatMap((line) => /^warn: (.* breaks .*)/.exec(line)?.[1] ?? [])
      .sort(),
    stopped: tables.flatMap(({ name, state }) => (state === "stopped" ? name : [])).sort(),
  };
}
