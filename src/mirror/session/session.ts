import { rm } from "node:fs/promises";
import { abortable, isLakeError, retry } from "../../base/index.js";
import { formatLsn, type Lsn, parseLsn, ReplicationStream } from "../../postgres/index.js";
import type { StartedCopy } from "../copy/copy-plan.js";
import { RefreshJob } from "../copy/refresh-job.js";
import { Verifier } from "../copy/verifier.js";
import { refreshOf, runningRefresh } from "../model/table-state.js";
import type { Progress, SourceRecord, TableRecord } from "../records.js";
import type { Runtime } from "../runtime.js";
import { type Batch, behindOf, commitBatch } from "./batch-commit.js";
import { type CommitFacts, flushDueInMs } from "./commit-log.js";
import { HealthReporter } from "./health-reporter.js";
import type { Narrator } from "./narration.js";
import type { PendingCommit } from "./pending-commit.js";
import { type Cut, Receiver } from "./receiver.js";
import { route } from "./routing.js";
import { Surveyor } from "./surveyor.js";

/** While only other tables are written, the position is stored this often, so that the slot lets go of their WAL. */
const IDLE_COMMIT_MS = 5000;

const COMMIT_ATTEMPTS = 10;
/** A batch exists about this many times over on its way: received, being committed, in the worker, decoded, encoded. */
const BATCH_SHARE = 1 / 24;

export interface SessionStart {
  readonly runtime: Omit<Runtime, "records" | "passed" | "wake">;
  readonly source: SourceRecord;
  readonly progress: Progress;
  readonly records: readonly TableRecord[];
  readonly unlogged: readonly CommitFacts[];
  readonly copies: Map<number, StartedCopy>;
  readonly signingKey: Uint8Array | undefined;
  readonly scratchDir: string;
  readonly narrator: Narrator;
  onCommit(changedTables: boolean): void;
}

/** Follows the stream from the stored position. One loop makes every commit; all else runs beside it, and wakes it. */
export class Session {
  private readonly start: SessionStart;
  private readonly runtime: Runtime;
  private readonly records: Map<number, TableRecord>;
  private readonly jobs = new Map<number, RefreshJob>();
  private readonly receiver: Receiver;
  private readonly surveyor: Surveyor;
  private readonly verifier: Verifier;
  private readonly health: HealthReporter;
  private unlogged: readonly CommitFacts[];
  private readonly spillFiles: string[] = [];
  private waiters: { readonly position: Lsn; readonly resolve: () => void }[] = [];
  private stream: ReplicationStream | undefined;
  private position: Lsn;
  private progress: Pick<Progress, "asOfMs" | "reconciled">;
  private committedAtMs = Date.now();
  private commitTookMs = 0;
  /** When the oldest change of the batch that is being committed was committed in the source. */
  private committingSinceMs: number | undefined;
  private awake: (() => void) | undefined;

  constructor(start: SessionStart) {
    this.start = start;
    this.position = parseLsn(start.progress.position);
    this.progress = { asOfMs: start.progress.asOfMs, reconciled: start.progress.reconciled };
    this.records = new Map(start.records.map((record) => [record.oid, record]));
    const wake = (): void => this.awake?.();
    this.runtime = { ...start.runtime, records: this.records, wake, passed: (position) => this.passed(position) };
    this.receiver = new Receiver({
      slot: this.runtime.slot,
      position: this.position,
      batchBytes: this.runtime.memoryBytes * BATCH_SHARE,
      spillFolder: start.scratchDir,
      wake,
      hold: (held) => this.stream?.hold(held),
      reconcile: () => this.surveyor.demand(),
    });
    this.receiver.signingKey = start.signingKey;
    this.verifier = new Verifier(this.runtime);
    this.health = new HealthReporter(this.runtime, this.jobs, start.narrator);
    this.unlogged = start.unlogged;
    this.surveyor = new Surveyor(this.runtime, start.source, ({ signingKey }) => {
      this.receiver.signingKey = signingKey;
    });
  }

  /** Runs until the runtime's signal aborts or, if asked, until it has caught up. It then returns the stopped tables. */
  async run(untilCaughtUp: boolean): Promise<Progress["behind"]> {
    const { config, slot, signal, fail } = this.runtime;
    this.stream = await ReplicationStream.open(config.source, slot, this.position, this.receiver);
    this.stream.failed.catch(fail);
    const reporting = this.health.run(() => this.committingSinceMs ?? this.receiver.first?.committedAtMs).catch(fail);
    try {
      await this.superviseJobs(new Set());
      for (;;) {
        await this.verifier.openTaps();
        if ([...this.jobs.values()].some(({ outcome }) => outcome?.kind === "gone")) this.surveyor.want();
        const waitMs = Math.min(this.surveyor.tick(), this.commitDueInMs());
        if (untilCaughtUp && this.isCaughtUp()) return behindOf(this.records.values());
        if (waitMs > 0) await this.nap(waitMs);
        else await this.commitNext();
        signal.throwIfAborted();
      }
    } catch (error) {
      fail(error);
      throw signal.reason;
    } finally {
      fail(undefined);
      const jobs = [...this.jobs.values()].map((job) => job.stop());
      await Promise.all([this.stream.close(), reporting, this.surveyor.stop(), this.verifier.stop(), ...jobs]);
    }
  }

  private passed(position: Lsn): Promise<void> {
    if (position <= this.position) return Promise.resolve();
    this.runtime.wake();
    return new Promise((resolve) => this.waiters.push({ position, resolve }));
  }

  private isCaughtUp(): boolean {
    return (
      !this.surveyor.isBusy && !this.verifier.isBusy && behindOf(this.records.values()).every(({ stopped }) => stopped)
    );
  }

  private commitDueInMs(): number {
    const { urgent, first, position } = this.receiver;
    const awaited = [...this.waiters.map((waiter) => waiter.position), this.surveyor.pending?.marker];
    const jobEnded = [...this.jobs.values()].some(({ outcome }) => outcome && outcome.kind !== "gone");
    if (urgent || jobEnded || awaited.some((marker) => marker !== undefined && marker <= position)) return 0;
    const { commitIntervalMs } = this.runtime.config;
    // The interval is the longest that a change waits, so the commit's own time counts.
    if (first)
      return first.receivedAtMs + Math.max(commitIntervalMs / 2, commitIntervalMs - this.commitTookMs) - Date.now();
    return Math.min(
      flushDueInMs(this.unlogged),
      position > this.position ? this.committedAtMs + IDLE_COMMIT_MS - Date.now() : Infinity,
    );
  }

  private async nap(waitMs: number): Promise<void> {
    const woken = new Promise<void>((resolve) => {
      this.awake = resolve;
    });
    const timer = setTimeout(this.runtime.wake, Math.min(waitMs, 2 ** 30));
    await abortable(woken, this.runtime.signal).finally(() => clearTimeout(timer));
  }

  private async commitNext(): Promise<void> {
    const { runtime, surveyor } = this;
    this.committingSinceMs = this.receiver.first?.committedAtMs;
    const cut = await abortable(this.receiver.cut(), runtime.signal);
    const startedAtMs = Date.now();
    const routed = route(cut.entries, this.leavesByTable());
    surveyor.notice(routed);
    const survey = surveyor.pending && surveyor.pending.marker <= cut.position ? surveyor.pending.survey : undefined;
    const progress = {
      asOfMs: cut.asOfMs ?? this.progress.asOfMs,
      reconciled: survey ? formatLsn(survey.position) : this.progress.reconciled,
    };
    const batch: Batch = {
      routed,
      position: cut.position,
      previous: this.position,
      oldestAtMs: this.committingSinceMs,
      asOfMs: this.progress.asOfMs,
      slotBytes: this.health.slotBytes,
      unlogged: this.unlogged,
      progress,
      jobs: this.jobs,
      reconcile: survey && ((commit) => surveyor.judge(commit, survey)),
    };
    // A conflict means that another writer, such as a compaction, came first. The batch is applied again, to its result.
    // So does a missing file, where that writer has also expired the snapshot that the batch began with.
    const when = (error: unknown): boolean => isLakeError(error, "conflict", "not-found") && !runtime.signal.aborted;
    const commit = await retry({ attempts: COMMIT_ATTEMPTS, when, firstDelayMs: 5 }, () => commitBatch(runtime, batch));

    this.stream!.acknowledge(cut.position);
    this.progress = progress;
    this.committingSinceMs = undefined;
    this.committedAtMs = Date.now();
    this.commitTookMs = this.committedAtMs - startedAtMs;
    this.unlogged = commit.unlogged;
    this.verifier.feed(commit.entries);
    await this.takeIn(commit, cut);
    if (!survey) return;
    surveyor.judged(survey);
    for (const { key, value } of survey.requests) if (value.kind === "verify") this.verifier.serve(key, value);
  }

  /** Makes the session what it would be if it were loaded anew. */
  private async takeIn(commit: PendingCommit, cut: Cut): Promise<void> {
    const { records, surveyor } = this;
    const { spools } = this.runtime;
    this.start.narrator.committed(commit, records, this.jobs);
    for (const [oid, record] of commit.changed) {
      if (record) records.set(oid, record);
      else records.delete(oid);
    }
    for (const [oid, piece] of commit.spooled) spools.add(oid, piece);
    this.position = cut.position;
    for (const { position, resolve } of this.waiters) if (position <= cut.position) resolve();
    this.waiters = this.waiters.filter(({ position }) => position > cut.position);
    surveyor.source = commit.source ?? surveyor.source;
    // A table that is no longer chosen has yet to leave the publication.
    if (commit.departed.size > 0) surveyor.demand();
    if (commit.wantsSurvey) surveyor.want();
    await this.superviseJobs(commit.swapped);
    for (const oid of commit.unspooled) await spools.clear(oid);
    if (cut.spillFile) this.spillFiles.push(cut.spillFile);
    if (!this.verifier.isBusy) for (const file of this.spillFiles.splice(0)) await rm(file, { force: true });
    this.start.onCommit(commit.tables.length > 0);
  }

  /** Gives each refresh a job, and ends those whose refresh is over. Only a copy that was not swapped in is removed. */
  private async superviseJobs(swapped: ReadonlySet<number>): Promise<void> {
    for (const [oid, job] of this.jobs) {
      const record = this.records.get(oid);
      if (record && runningRefresh(record.state)?.id === job.refresh.id) continue;
      this.jobs.delete(oid);
      await job.stop();
      if (!swapped.has(oid)) await job.copier.startOver();
    }
    const { copies } = this.start;
    for (const [oid, record] of this.records) {
      const refresh = runningRefresh(record.state);
      if (refresh && !this.jobs.has(oid))
        this.jobs.set(oid, new RefreshJob(this.runtime, record, refresh, copies.get(oid)));
    }
    copies.clear();
  }

  private leavesByTable(): Map<number, number[]> {
    const leavesOf = ({ oid, shape, state }: TableRecord): number[] => [
      ...shape.leaves.map((leaf) => leaf.oid),
      ...(refreshOf(state)?.newLeaves ?? []),
      ...(this.jobs.get(oid)?.copier.capturing ?? []),
    ];
    return new Map([...this.records].map(([oid, record]) => [oid, leavesOf(record)]));
  }
}
