import { count, describeProblem, formatDuration, type Log } from "../../base/index.js";
import { sourceName } from "../../postgres/index.js";
import type { PendingCommit } from "../commit/pending-commit.js";
import type { RefreshJob } from "../copy/refresh-job.js";
import type { CopyProgress } from "../model/api.js";
import { isPlaced, problemIn } from "../model/table-state.js";
import { describeChange } from "../schema/schema-changes.js";
import { tableWarnings } from "../setup/warnings.js";
import { purgeAdvice } from "../state/reconfiguration.js";
import type { TableRecord } from "../state/records.js";

/** Tells the log what a mirror has done. A warning is given once, however its figures grow. */
export class MirrorLog {
  private readonly warned = new Set<string>();

  constructor(private readonly log: Log) {}

  warn(warning: string, table?: string): void {
    const gist = warning.replace(/ [\d,]+ (infinite )?values? /g, " ");
    if (!this.warned.has(gist)) this.log.warn({ table }, warning);
    this.warned.add(gist);
  }

  /** Call it before the records and jobs are brought up to the commit. */
  committed(
    commit: PendingCommit,
    before: ReadonlyMap<number, TableRecord>,
    jobs: ReadonlyMap<number, RefreshJob>,
  ): void {
    const { log } = this;
    for (const { table, change } of commit.changes) {
      if (change.kind !== "add_table") log.info({ table, change: change.kind }, `${table}: ${describeChange(change)}.`);
    }
    for (const warning of commit.source?.warnings ?? []) this.warn(warning);
    for (const [oid, record] of commit.changed) {
      if (!record) continue;
      const table = sourceName(record.name);
      const copier = commit.swapped.has(oid) ? jobs.get(oid)?.copier : undefined;
      if (copier?.need.leaves.length) {
        const rows = copier.progress?.rows ?? 0;
        log.info({ table, rows }, `Copied ${table} (${count(rows, "row")}), because ${copier.need.reason}.`);
      }
      const known = before.get(oid);
      for (const advice of known ? purgeAdvice(known, record) : []) this.warn(advice, table);
      const { state } = record;
      const problem = problemIn(state);
      if (problem) this.warn(`${table} is stopped. ${describeProblem(problem)}`, table);
      else if (state.kind === "refreshing" && state.refresh.leaves.length > 0 && known?.state.kind === "streaming") {
        log.info({ table }, `${table} stays as it is until it has been copied, because ${state.refresh.reason}.`);
      }
      if (isPlaced(record)) for (const warning of tableWarnings(record)) this.warn(warning, table);
    }
  }

  copying(table: string, { rows, done, rowsPerSecond, secondsLeft }: CopyProgress): void {
    const left = secondsLeft === undefined ? "" : `, about ${formatDuration(Math.max(1, secondsLeft) * 1000)} left`;
    const figures = `${Math.floor(done * 100)}%, ${count(rows, "row")}, ${rowsPerSecond.toLocaleString("en-US")} a second${left}`;
    this.log.info({ table, rows, done, rowsPerSecond, secondsLeft }, `Copying ${table}: ${figures}.`);
  }
}
