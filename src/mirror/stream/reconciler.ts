import {
  currentSnapshot,
  type Lsn,
  type Probe,
  type SourceSnapshot,
  seenBy,
  sendMarker,
} from "../../postgres/index.js";
import { behindOf } from "../commit/batch-commit.js";
import { PendingCommit } from "../commit/pending-commit.js";
import type { Routed } from "../commit/routing.js";
import type { FreshnessClock } from "../model/freshness.js";
import { nameClash } from "../model/table-state.js";
import { isWatched } from "../schema/assessment.js";
import { probePublication } from "../setup/continuity.js";
import type { SourceRecord } from "../state/records.js";
import type { Runtime } from "../state/runtime.js";
import { judge, type Reconciliation, startReconciliation } from "./reconciliation.js";

/**
 * With the trigger, a reconciliation is only a safeguard. Without it, it is how quiet changes and new tables are found.
 */
const WATCHED_INTERVAL_MS = 60_000;
const UNWATCHED_INTERVAL_MS = 5000;
/** However busy migrations are, reconciliations that nobody waits for take at most this share of the time. */
const BUSY_SHARE = 0.05;
const IDLE_SHARE = 0.003;

/**
 * Decides when the source's whole catalog is looked at, and keeps each reconciliation until the stream has caught up
 * with it.
 */
export class Reconciler {
  /** Taken, and to be judged by the first commit at or past the marker. */
  pending: { readonly reconciliation: Reconciliation; readonly marker: Lsn } | undefined;
  /** The last transaction that announced something of a table, until a reconciliation has seen it. */
  private readonly announced = new Map<number, number>();
  /** The transactions of the migrations that no reconciliation has seen. */
  private migrations: number[] = [];
  /** That of the last reconciliation. While it stays, no table has left the publication, and no trigger has been off. */
  private captureStamp: string | undefined;
  private running: Promise<void> | undefined;
  private demanded = true;
  private wanted = false;
  private endedAtMs = 0;
  private tookMs = 0;
  /** That of the last reconciliation, if it found nothing to do. Until it changes, the source has committed nothing. */
  private calmSnapshot: SourceSnapshot | undefined;

  constructor(
    private readonly runtime: Runtime,
    public source: SourceRecord,
    private readonly clock: FreshnessClock,
    private readonly onLook: (reconciliation: Reconciliation) => void,
  ) {}

  get isBusy(): boolean {
    return this.demanded || this.running !== undefined || this.pending !== undefined;
  }

  /** At once, and committed even if it finds nothing: someone is waiting. */
  demand(): void {
    this.demanded = true;
    this.runtime.wake();
  }

  want(): void {
    this.wanted = true;
  }

  /**
   * Whether the stream has brought all that happened to the mirror's tables up to the probe. If not, it wants a
   * reconciliation.
   */
  trusts(probe: Probe): boolean {
    const isSame = probe.captureStamp === this.captureStamp;
    if (!isSame) this.want();
    else if (this.isWatched()) this.clock.vouch(probe);
    return isSame;
  }

  notice({ entries, migrations, sawStranger }: Routed): void {
    this.wanted ||= migrations.length > 0 || sawStranger;
    for (const { xid, atMs } of migrations) {
      this.migrations.push(xid);
      this.clock.migrated(atMs);
    }
    for (const [oid, list] of entries) {
      const last = list.findLast((entry) => entry.kind === "shape" || entry.kind === "gone");
      if (last) this.announced.set(oid, last.xid);
    }
  }

  /** Starts a reconciliation if one is due. Returns how long until the next may be. */
  tick(): number {
    if (this.running || this.pending) return Infinity;
    const waitMs = this.demanded ? 0 : this.endedAtMs + this.pauseMs() - Date.now();
    if (waitMs > 0) return waitMs;
    this.running = this.take(this.demanded)
      .catch((error: unknown) => this.runtime.fail(error))
      .finally(() => {
        this.running = undefined;
        this.runtime.wake();
      });
    [this.demanded, this.wanted] = [false, false];
    return Infinity;
  }

  judge(commit: PendingCommit, reconciliation: Reconciliation): void {
    const seen = seenBy(reconciliation.snapshot);
    const isOutdated = (oid: number): boolean => this.announced.has(oid) && !seen(this.announced.get(oid)!);
    judge(this.runtime, commit, reconciliation, this.source, isOutdated);
  }

  judged(reconciliation: Reconciliation): void {
    const seen = seenBy(reconciliation.snapshot);
    for (const [oid, xid] of this.announced) if (seen(xid)) this.announced.delete(oid);
    this.vouch(reconciliation.snapshot, reconciliation.probe);
    // The reconciliation passed over the tables that were being refreshed, or that have changed since.
    const passedOver = [...reconciliation.refreshing].some(
      (oid) => this.runtime.records.get(oid)?.state.kind === "streaming",
    );
    this.captureStamp = passedOver || this.migrations.length > 0 ? undefined : reconciliation.probe.captureStamp;
    this.pending = undefined;
  }

  async stop(): Promise<void> {
    await this.running;
  }

  private vouch(snapshot: SourceSnapshot, probe: Probe): void {
    const seen = seenBy(snapshot);
    this.migrations = this.migrations.filter((xid) => !seen(xid));
    this.wanted ||= this.migrations.length > 0;
    this.clock.reconciled(probe, this.migrations.length === 0);
  }

  private isWatched(): boolean {
    const { records } = this.runtime;
    return records.size > 0 && [...records.values()].every(({ shape }) => isWatched(shape));
  }

  private pauseMs(): number {
    if (this.wanted) return this.tookMs / BUSY_SHARE;
    return Math.max(
      this.isWatched() ? WATCHED_INTERVAL_MS : UNWATCHED_INTERVAL_MS,
      this.runtime.config.commitIntervalMs,
      Math.min(WATCHED_INTERVAL_MS, this.tookMs / IDLE_SHARE),
    );
  }

  private take(demanded: boolean): Promise<void> {
    const { runtime } = this;
    return runtime.source.use(runtime.signal, async (db) => {
      const startedAtMs = Date.now();
      const isSettled = behindOf(runtime.records.values()).length === 0;
      const probe = await probePublication(db, this.source);
      if (
        !demanded &&
        isSettled &&
        probe.captureStamp === this.captureStamp &&
        this.calmSnapshot === (await currentSnapshot(db))
      ) {
        this.vouch(this.calmSnapshot, probe);
        this.endedAtMs = startedAtMs;
        return;
      }
      const reconciliation = await startReconciliation(runtime, db, this.source, probe);
      this.endedAtMs = Date.now();
      this.tookMs = this.endedAtMs - startedAtMs;
      this.onLook(reconciliation);
      // An idle source is left idle: with nothing to do there is no marker, and no commit.
      const trial = new PendingCommit(runtime.records, undefined);
      this.judge(trial, reconciliation);
      const blocked = [...runtime.records.values()].some(({ state }) => nameClash(state));
      const isCalm = !blocked && trial.changed.size + reconciliation.requests.length === 0 && !trial.source;
      // A table that is being refreshed was not judged.
      this.calmSnapshot = isCalm && reconciliation.refreshing.size === 0 ? reconciliation.snapshot : undefined;
      if (isCalm) this.judged(reconciliation);
      if (isCalm && !demanded) return;
      this.pending = { reconciliation, marker: await sendMarker(db, { slot: runtime.slot, wants: "commit" }) };
    });
  }
}
