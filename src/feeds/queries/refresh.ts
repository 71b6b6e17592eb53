import { count, formatDuration, invariant, isLakeError, LakeError, lend, WorkerPool } from "../../base/index.js";
import {
  type Attempt,
  displayName,
  ERASED_AT_PROPERTY,
  type Lease,
  type StateChange,
  type TableChange,
  transact,
} from "../../catalog/index.js";
import { sameJson } from "../../format/index.js";
import { type Connection, inSnapshot, TEXT_EXTENT } from "../../postgres/index.js";
import { joinLocation, openStorage } from "../../storage/index.js";
import { type ColumnTally, sumTallies } from "../../system-tables/index.js";
import { protectPendingFiles } from "../../table-files/index.js";
import { TableEdit, TableIO } from "../../writer/index.js";
import { Evolution, type FedTable } from "../tables/evolution.js";
import { InexactError } from "../tables/types.js";
import { type QueryConfig, type QueryContext, reconciles } from "./config.js";
import { copyResult, removeCopy } from "./copy.js";
import { Deadline } from "./deadline.js";
import { journal } from "./journal.js";
import { mergeWindow } from "./merge.js";
import { MisfitError } from "./misfits.js";
import { type Placement, place } from "./placement.js";
import { reconcile } from "./reconcile.js";
import { repeatedKey, replaceRows } from "./replace.js";
import { describeResult, grownExtents, type ResultShape } from "./result-shape.js";
import { type QueryRecord, QueryState } from "./state.js";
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
  readonly record: QueryRecord | undefined;
  readonly isResync: boolean;
  readonly isReconciling: boolean;
  readonly deadline: Deadline;
  readonly answered: readonly StateChange[];
  readonly atMs: number;
  readonly clock: SourceClock;
  shape: ResultShape;
  /** Some of the table's values may be in a type that has changed, or that did not hold them. */
  isRefitting: boolean;
  target: FedTable;
  /** Kept for the next attempt, and removed unless a commit may have taken it in. */
  copy?: (CopiedRange & { readonly layout: unknown }) | undefined;
}

interface Editing {
  readonly evolution: Evolution;
  readonly edit: TableEdit;
  readonly placement: Placement;
}

interface Outcome {
  readonly tallies: readonly ColumnTally[];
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
      memoryBytes: lend("applierCache", context.memoryBytes),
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
      const shape = await describeResult(db, this.config, !record, record?.extents);
      const target = await mirrorTarget(catalog, this.config, record);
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
        // Version 1 of the record is from when such values were rounded or left out.
        isRefitting: record?.tallies.some(({ rounded, rejected }) => rounded + rejected > 0) ?? false,
      };
      const retries = (error: unknown): boolean =>
        error instanceof MisfitError || (isLakeError(error, "conflict") && !this.lease.signal.aborted);
      const discard = async (): Promise<void> => round.copy && removeCopy(this.io.storage, round.copy);
      const protection = await protectPendingFiles(catalog, target.location);
      await transact({ attempts: COMMIT_ATTEMPTS, retries, discard, signal }, (attempt) =>
        this.attempt(round, attempt).catch((error: unknown) => this.refit(round, error)),
      ).finally(() => protection?.release());
    }).finally(() => deadline.settled());
    if (isReconciling) this.reconcileAtMs = Date.now() + RECONCILE_REST * (Date.now() - atMs);
  }

  async close(): Promise<void> {
    await this.pool.close();
    this.io.storage.close();
  }

  /** Each misfit gives a column more room, and text holds everything, so there are few. */
  private async refit(round: Round, error: unknown): Promise<never> {
    if (error instanceof MisfitError) {
      const shape = await describeResult(round.db, this.config, false, grownExtents(round.shape, error.misfits));
      invariant(!sameJson(shape.columns, round.shape.columns), "a column moves for a value that does not fit");
      [round.shape, round.isRefitting] = [shape, true];
    }
    throw error;
  }

  private async attempt(round: Round, attempt: Attempt): Promise<void> {
    const { catalog, log } = this.context;
    const { shape, record } = round;
    const target = await mirrorTarget(catalog, this.config, record, round.target);
    round.target = target;
    const evolution = new Evolution(catalog, target);
    const editing = {
      evolution,
      placement: place(evolution, this.config.name, shape),
      edit: await evolution.openEdit(this.io),
    };
    attempt.onAbort(() => editing.edit.discard());
    const isSameQuery = record?.definition === shape.definition && record.uuid === target.uuid && !round.isResync;
    const goesOn = isSameQuery && !round.isRefitting && evolution.successors.length === 0;
    const isMerge = goesOn && shape.watermark !== undefined;
    let outcome: Outcome;
    try {
      if (!goesOn) await this.state.updateHealth({ isCopying: true });
      outcome = isMerge ? await this.merge(round, editing) : await this.replace(round, editing, goesOn, isSameQuery);
      const addsUp = isMerge || (outcome.checksum === record?.checksum && goesOn);
      await attempt.commit(() => this.commit(round, editing, outcome, addsUp));
    } catch (error) {
      if (!(error instanceof InexactError)) throw error;
      const { targets } = editing.placement;
      throw new MisfitError(targets.map((field) => (field?.id === error.field?.id ? TEXT_EXTENT : undefined)));
    }
    if (round.copy && !outcome.usesCopy) await removeCopy(this.io.storage, round.copy);
    const table = displayName(target.name);
    const message = `${goesOn ? "Wrote" : "Copied"} ${count(outcome.rowCount, "row")} to ${table} in ${formatDuration(Date.now() - round.atMs)}.`;
    log[goesOn ? "debug" : "info"]({ table, rows: outcome.rowCount }, message);
  }

  private async merge(
    { db, signal, shape, record, isReconciling, deadline }: Round,
    { evolution, edit, placement }: Editing,
  ): Promise<Outcome> {
    const from = windowStart(shape.watermark!, this.config.lookback, record!.marks, record!.asOfMs);
    const copyOfEdit = async (): Promise<TableEdit> => evolution.openEdit(this.io, await edit.save());
    const merge = { db, shape, placement, edit, signal, copyOfEdit, onProgress: deadline.extend };
    const window = await mergeWindow(merge, from);
    if (!isReconciling) return { ...window, isPartial: reconciles(this.config) };
    const { rowCount, tallies } = await reconcile(merge);
    return { span: window.span, rowCount: window.rowCount + rowCount, tallies: [...window.tallies, ...tallies] };
  }

  private async replace(round: Round, editing: Editing, goesOn: boolean, isSameQuery: boolean): Promise<Outcome> {
    const { shape, record, isResync } = round;
    const { evolution, edit, placement } = editing;
    const copy = await this.copy(round, editing);
    const checksum = shape.watermark ? undefined : copy.checksum.join();
    if (goesOn && checksum === record?.checksum) return { tallies: [], span: undefined, rowCount: 0, checksum };
    const isArchive = !isResync && shape.key.length === 0 && shape.watermark !== undefined;
    const keeps = !isArchive ? "none" : isSameQuery ? "missing" : "older";
    const usesCopy = await replaceRows(evolution, edit, { shape, placement, copy, keeps });
    const rowCount = copy.files.reduce((sum, { recordCount }) => sum + recordCount, 0);
    return { ...copy, checksum, usesCopy, rowCount, isFresh: !goesOn };
  }

  private async copy(round: Round, { evolution, placement }: Editing): Promise<CopiedRange> {
    const { config, io, pool } = this;
    const { db, signal, shape } = round;
    const { location, table } = evolution.target;
    const destination = { targets: placement.targets, spec: evolution.spec, folder: joinLocation(location, "data") };
    // A purge deletes the files that no snapshot has.
    const layout = [destination, shape.columns, table?.metadata.properties[ERASED_AT_PROPERTY] ?? null];
    if (round.copy && sameJson(round.copy.layout, layout)) return round.copy;
    const copier = {
      pool,
      storage: io.storage,
      rangeCount: config.parallelCopies,
      signal,
      onProgress: round.deadline.extend,
    };
    const input = { ...destination, source: db.url, shape };
    for (let latestOnly = false; ; latestOnly = true) {
      if (round.copy) await removeCopy(io.storage, round.copy);
      round.copy = undefined;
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
    { evolution, edit, placement }: Editing,
    outcome: Outcome,
    addsUp: boolean,
  ): Promise<void> {
    const { config, state, lease } = this;
    const { catalog, log } = this.context;
    const { shape, record, atMs, clock, deadline } = round;
    const { uuid, name, table } = evolution.target;
    const { tallies, span, checksum, isPartial } = outcome;
    deadline.extend();
    const earlier = addsUp ? record! : { marks: [], tallies: [] };
    const next: QueryRecord = {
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
      extents: shape.extents.filter((extent) => extent !== undefined),
      tallies: sumTallies([...earlier.tallies, ...tallies]),
    };
    const { binding } = placement;
    const change = await evolution.change(edit, outcome.isFresh ? { "lake.cause": "copy" } : undefined);
    const tables: TableChange[] = [{ ...change, binding }];
    if (change.updates.length > 0) {
      const entry = { mirror: config.name, evolution, key: binding.key, startedAtMs: atMs };
      tables.push(...(await journal(catalog, this.io, { ...entry, rowCount: outcome.rowCount, isCopy: !addsUp })));
    }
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
