import { count, formatDuration, isLakeError, LakeError, retry, WorkerPool } from "../../base/index.js";
import {
  displayName,
  ERASED_AT_PROPERTY,
  type Lease,
  type StateChange,
  type TableChange,
} from "../../catalog/index.js";
import { sameJson } from "../../format/index.js";
import { type Connection, inSnapshot } from "../../postgres/index.js";
import { joinLocation, openStorage } from "../../storage/index.js";
import {
  appendTo,
  ensureSystemTable,
  REJECTS,
  sumTallies,
  ValueLog,
  type ValueReport,
} from "../../system-tables/index.js";
import { holdPendingFiles } from "../../table-files/index.js";
import { TableEdit, TableIO } from "../../writer/index.js";
import { Evolution, type Target } from "../tables/evolution.js";
import { type QueryConfig, type QueryContext, reconciles } from "./config.js";
import { copyResult, removeCopy } from "./copy.js";
import { Deadline } from "./deadline.js";
import { journal } from "./journal.js";
import { mergeWindow } from "./merge.js";
import { type Placement, place } from "./placement.js";
import { reconcile } from "./reconcile.js";
import { repeatedKey, replaceRows } from "./replace.js";
import { describeResult, type ResultShape } from "./result-shape.js";
import { type QueryRecord, QueryState, RECORD_VERSION } from "./state.js";
import { mirrorTarget } from "./table.js";
import type { CopiedRange, QueryTasks } from "./tasks.js";
import { advance, readClock, type SourceClock, type Span, windowStart } from "./watermark.js";

const WORKER = new URL("../../../dist/feeds/queries/worker.js", import.meta.url);
const COMMIT_ATTEMPTS = 20;
/** Unasked, a mirror rests this many times as long as it took to reconcile before it does so again. */
const RECONCILE_REST = 20;

/** What stays the same over a refresh's attempts to commit, all of which read one snapshot of the source. */
interface Round {
  readonly db: Connection;
  readonly signal: AbortSignal;
  readonly shape: ResultShape;
  readonly record: QueryRecord | undefined;
  readonly isResync: boolean;
  readonly isReconciling: boolean;
  readonly deadline: Deadline;
  readonly answered: readonly StateChange[];
  readonly atMs: number;
  readonly clock: SourceClock;
  readonly rejectsFolder: string;
  target: Target;
  /** Kept for the next attempt, and removed unless a commit may have taken it in. */
  copy?: (CopiedRange & { readonly layout: unknown }) | undefined;
}

interface Draft {
  readonly evolution: Evolution;
  readonly edit: TableEdit;
  readonly placement: Placement;
}

interface Outcome {
  readonly report: ValueReport;
  readonly span: Span | undefined;
  readonly rowCount: number;
  readonly checksum?: string;
  /** Deletes and late rows may be missing still. */
  readonly isPartial?: boolean;
  /** Whether the copy's own files went into the table. */
  readonly usesCopy?: boolean;
  /** The table starts over from it, and no earlier refresh counts. */
  readonly isFresh?: boolean;
}

/** Refreshes one query mirror, for as long as its lease is held. */
export class Refresher {
  private readonly state: QueryState;
  private readonly io: TableIO;
  private readonly pool: WorkerPool<QueryTasks>;
  private reconcileAtMs = 0;

  constructor(
    private readonly config: QueryConfig,
    private readonly context: QueryContext,
    private readonly lease: Lease,
  ) {
    this.state = new QueryState(context.catalog, config.name);
    this.io = new TableIO({
      storage: openStorage(context.storage),
      cacheDir: context.cacheDir,
      memoryBytes: context.memoryBytes / 4,
    });
    this.pool = new WorkerPool({ script: WORKER, data: context.storage, size: config.parallelCopies });
  }

  /** Brings the table up to one snapshot of the source, in one commit that also answers the commands waiting for it. */
  async refresh(signal: AbortSignal): Promise<void> {
    const { catalog } = this.context;
    const [asks, record, atMs] = [await this.state.asks(), await this.state.record(), Date.now()];
    const isReconciling = reconciles(this.config) && (asks.length > 0 || atMs >= this.reconcileAtMs);
    const deadline = new Deadline(this.state, record?.silenceMs ?? 0);
    deadline.extend();
    await inSnapshot(this.config.source, { signal }, async (db) => {
      const clock = await readClock(db);
      const shape = await describeResult(db, this.config, !record);
      const target = await mirrorTarget(catalog, this.config, record);
      const rejectsLocation = await ensureSystemTable(catalog, REJECTS);
      const round: Round = {
        db,
        signal,
        record,
        atMs,
        shape,
        target,
        isResync: asks.some(({ resync }) => resync),
        answered: asks.map(({ removal }) => removal),
        isReconciling,
        deadline,
        clock,
        rejectsFolder: joinLocation(rejectsLocation, "data"),
      };
      const when = (error: unknown): boolean => isLakeError(error, "conflict") && !this.lease.signal.aborted;
      const holds: (Lease | undefined)[] = [];
      try {
        for (const location of [target.location, rejectsLocation])
          holds.push(await holdPendingFiles(catalog, location));
        await retry({ attempts: COMMIT_ATTEMPTS, when, signal }, () => this.attempt(round));
      } finally {
        if (round.copy) await removeCopy(this.io.storage, round.copy);
        for (const hold of holds) await hold?.release();
      }
    }).finally(() => deadline.settled());
    if (isReconciling) this.reconcileAtMs = Date.now() + RECONCILE_REST * (Date.now() - atMs);
  }

  async close(): Promise<void> {
    await this.pool.close();
    this.io.storage.close();
  }

  private async attempt(round: Round): Promise<void> {
    const { catalog, log } = this.context;
    const { shape, record } = round;
    const target = await mirrorTarget(catalog, this.config, record, round.target);
    round.target = target;
    const evolution = new Evolution(catalog, target);
    const draft = {
      evolution,
      placement: place(evolution, this.config.name, shape),
      edit: await evolution.openEdit(this.io),
    };
    const goesOn =
      record?.definition === shape.definition &&
      record.uuid === target.uuid &&
      !round.isResync &&
      evolution.successors.length === 0;
    const isMerge = goesOn && shape.watermark !== undefined;
    let outcome: Outcome | undefined;
    try {
      if (!goesOn) await this.state.updateHealth({ isCopying: true });
      outcome = isMerge ? await this.merge(round, draft) : await this.replace(round, draft, goesOn);
      await this.commit(round, draft, outcome, isMerge || (outcome.checksum === record?.checksum && goesOn));
    } catch (error) {
      if (isLakeError(error, "unknown-outcome")) round.copy = undefined;
      else {
        await draft.edit.discard();
        if (isMerge && outcome) await removeCopy(this.io.storage, { files: [], report: outcome.report });
      }
      throw error;
    }
    if (round.copy && outcome.report === round.copy.report)
      round.copy = outcome.usesCopy ? undefined : { ...round.copy, report: { tallies: [], rejects: [] } };
    const table = displayName(target.name);
    const message = `${goesOn ? "Wrote" : "Copied"} ${count(outcome.rowCount, "row")} to ${table} in ${formatDuration(Date.now() - round.atMs)}.`;
    log[goesOn ? "debug" : "info"]({ table, rows: outcome.rowCount }, message);
  }

  private async merge(
    { db, signal, shape, record, isReconciling, deadline, rejectsFolder }: Round,
    { evolution, edit, placement }: Draft,
  ): Promise<Outcome> {
    const from = windowStart(shape.watermark!, this.config.lookback, record!.marks, record!.asOfMs);
    const log = new ValueLog(this.io.storage, displayName(evolution.target.name), rejectsFolder);
    try {
      const copyOfEdit = async (): Promise<TableEdit> => evolution.openEdit(this.io, await edit.save());
      const merge = { db, shape, placement, edit, log, signal, copyOfEdit, onProgress: deadline.extend };
      const { span, rowCount } = await mergeWindow(merge, from);
      const mended = isReconciling ? await reconcile(merge) : 0;
      const isPartial = reconciles(this.config) && !isReconciling;
      return { span, rowCount: rowCount + mended, isPartial, report: await log.close() };
    } catch (error) {
      await log.abort();
      throw error;
    }
  }

  private async replace(round: Round, draft: Draft, goesOn: boolean): Promise<Outcome> {
    const { shape, record, isResync } = round;
    const { evolution, edit, placement } = draft;
    const copy = await this.copy(round, draft);
    const checksum = shape.watermark ? undefined : copy.checksum.join();
    if (goesOn && checksum === record!.checksum)
      return { report: { tallies: [], rejects: [] }, span: undefined, rowCount: 0, checksum };
    const keepsOlder = !isResync && shape.key.length === 0;
    const usesCopy = await replaceRows(evolution, edit, { shape, placement, copy, keepsOlder });
    const rowCount = copy.files.reduce((sum, { recordCount }) => sum + recordCount, 0);
    return { ...copy, checksum, usesCopy, rowCount, isFresh: !goesOn };
  }

  private async copy(round: Round, { evolution, placement }: Draft): Promise<CopiedRange> {
    const { config, io, pool } = this;
    const { db, signal, shape, rejectsFolder } = round;
    const { name, location, table } = evolution.target;
    const destination = { targets: placement.targets, spec: evolution.spec, folder: joinLocation(location, "data") };
    // A purge deletes the files that no snapshot has.
    const layout = [destination, table?.metadata.properties[ERASED_AT_PROPERTY] ?? null];
    if (round.copy && sameJson(round.copy.layout, layout)) return round.copy;
    const copier = {
      pool,
      storage: io.storage,
      rangeCount: config.parallelCopies,
      signal,
      onProgress: round.deadline.extend,
    };
    const input = { ...destination, source: config.source, shape, tableName: displayName(name), rejectsFolder };
    for (let latestOnly = false; ; latestOnly = true) {
      if (round.copy) await removeCopy(io.storage, round.copy);
      round.copy = { ...(await copyResult(db, copier, { ...input, latestOnly })), layout };
      const alone = await TableEdit.open(io, { location, metadata: table?.metadata });
      alone.removeFiles(() => true);
      alone.addFiles(round.copy.files);
      const repeated = await repeatedKey(
        alone,
        shape.key.map((at) => placement.targets[at]!),
      );
      if (!repeated) return round.copy;
      if (latestOnly || !shape.watermark)
        throw new LakeError(
          "failed",
          `${config.places.key}: The query of ${config.name} has several rows for ${repeated}.`,
          {
            fix: "Name columns that tell its rows apart, or a watermark, by which the latest one wins.",
          },
        );
    }
  }

  /** With `addsUp`, the marks and counts of earlier refreshes still hold. */
  private async commit(
    round: Round,
    { evolution, edit, placement }: Draft,
    outcome: Outcome,
    addsUp: boolean,
  ): Promise<void> {
    const { config, state, lease } = this;
    const { catalog, log } = this.context;
    const { shape, record, atMs, clock, deadline } = round;
    const { uuid, name, table } = evolution.target;
    const { report, span, checksum, isPartial } = outcome;
    deadline.extend();
    const earlier = addsUp ? record! : { marks: [], tallies: [] };
    const next: QueryRecord = {
      version: RECORD_VERSION,
      uuid,
      to: config.to,
      definition: shape.definition,
      asOfMs: atMs,
      completeAtMs: isPartial ? record?.completeAtMs : clock.behindMs === null ? undefined : atMs - clock.behindMs,
      silenceMs: Math.max(deadline.longestSilenceMs, (isPartial && record?.silenceMs) || 0),
      marks: shape.watermark
        ? advance(shape.watermark, config.lookback, earlier.marks, { span, atMs, sourceMicros: clock.micros })
        : [],
      checksum,
      tallies: sumTallies([...earlier.tallies, ...report.tallies]),
    };
    const { binding } = placement;
    const change = await evolution.change(edit, outcome.isFresh ? { "lake.cause": "copy" } : undefined);
    const tables: TableChange[] = [{ ...change, binding }];
    if (change.updates.length > 0) {
      const entry = { mirror: config.name, evolution, key: binding.key, startedAtMs: atMs };
      tables.push(...(await journal(catalog, this.io, { ...entry, rowCount: outcome.rowCount, isCopy: !addsUp })));
    }
    if (report.rejects.length > 0) tables.push(await appendTo(catalog, this.io, REJECTS, { files: report.rejects }));
    const isMoving = table && record && !sameJson(record.to, config.to) && !sameJson(name, config.to);
    round.signal.throwIfAborted();
    const { reports } = await catalog.commit({
      author: "mirror",
      tables,
      renames: isMoving ? [{ uuid, to: config.to }] : [],
      state: [
        state.change("query", next),
        state.change("health", {}),
        state.change("deadline", await deadline.afterRest(config.refreshIntervalMs)),
        ...round.answered,
      ],
      lease,
    });
    for (const { warning } of reports[0]!.verdicts) if (warning) log.warn({ table: displayName(name) }, warning);
  }
}
