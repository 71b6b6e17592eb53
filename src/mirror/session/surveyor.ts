import { currentSnapshot, type Lsn, type SourceSnapshot, seenBy, sendMarker } from "../../postgres/index.js";
import { nameClash } from "../model/table-state.js";
import type { SourceRecord } from "../records.js";
import type { Runtime } from "../runtime.js";
import { isWatched } from "../schema/assessment.js";
import { behindOf } from "./batch-commit.js";
import { PendingCommit } from "./pending-commit.js";
import type { Routed } from "./routing.js";
import { judge, type Survey, takeSurvey } from "./survey.js";

/** With the trigger, a survey is only a safeguard. Without it, it is how quiet changes and new tables are found. */
const WATCHED_INTERVAL_MS = 60_000;
const UNWATCHED_INTERVAL_MS = 5000;
/** However busy migrations are, surveys that nobody waits for take at most this share of the time. */
const BUSY_SHARE = 0.05;
const IDLE_SHARE = 0.003;

/** Decides when the source's whole catalog is looked at, and keeps each survey until the stream has caught up with it. */
export class Surveyor {
  /** Taken, and to be judged by the first commit at or past the marker. */
  pending: { readonly survey: Survey; readonly marker: Lsn } | undefined;
  source: SourceRecord;
  private readonly runtime: Runtime;
  private readonly onSurvey: (survey: Survey) => void;
  /** The last transaction that announced something of a table, until a survey has seen it. */
  private readonly announced = new Map<number, number>();
  private running: Promise<void> | undefined;
  private demanded = true;
  private wanted = false;
  private endedAtMs = 0;
  private tookMs = 0;
  /** That of the last survey, if it found nothing to do. Until it changes, the source has committed nothing. */
  private calmSnapshot: SourceSnapshot | undefined;

  constructor(runtime: Runtime, source: SourceRecord, onSurvey: (survey: Survey) => void) {
    this.runtime = runtime;
    this.source = source;
    this.onSurvey = onSurvey;
  }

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

  notice({ entries, sawMigration, sawStranger }: Routed): void {
    this.wanted ||= sawMigration || sawStranger;
    for (const [oid, list] of entries) {
      const last = list.findLast((entry) => entry.kind === "shape" || entry.kind === "gone");
      if (last) this.announced.set(oid, last.xid);
    }
  }

  /** Starts a survey if one is due. Returns how long until the next may be. */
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

  judge(commit: PendingCommit, survey: Survey): void {
    const seen = seenBy(survey.snapshot);
    const isOutdated = (oid: number): boolean => this.announced.has(oid) && !seen(this.announced.get(oid)!);
    judge(this.runtime, commit, survey, this.source, isOutdated);
  }

  judged(survey: Survey): void {
    const seen = seenBy(survey.snapshot);
    for (const [oid, xid] of this.announced) if (seen(xid)) this.announced.delete(oid);
    this.pending = undefined;
  }

  async stop(): Promise<void> {
    await this.running;
  }

  private pauseMs(): number {
    if (this.wanted) return this.tookMs / BUSY_SHARE;
    const { records, config } = this.runtime;
    const watched = records.size > 0 && [...records.values()].every(({ shape }) => isWatched(shape));
    return Math.max(
      watched ? WATCHED_INTERVAL_MS : UNWATCHED_INTERVAL_MS,
      config.commitIntervalMs,
      Math.min(WATCHED_INTERVAL_MS, this.tookMs / IDLE_SHARE),
    );
  }

  private take(demanded: boolean): Promise<void> {
    const { runtime } = this;
    return runtime.source.use(runtime.signal, async (db) => {
      const startedAtMs = Date.now();
      const isSettled = behindOf(runtime.records.values()).length === 0;
      if (!demanded && isSettled && this.calmSnapshot === (await currentSnapshot(db))) {
        this.endedAtMs = startedAtMs;
        return;
      }
      const survey = await takeSurvey(runtime, db, this.source);
      this.endedAtMs = Date.now();
      this.tookMs = this.endedAtMs - startedAtMs;
      this.onSurvey(survey);
      // An idle source is left idle: with nothing to do there is no marker, and no commit.
      const trial = new PendingCommit(runtime.records, undefined);
      this.judge(trial, survey);
      const blocked = [...runtime.records.values()].some(({ state }) => nameClash(state));
      const isCalm = !blocked && trial.changed.size + survey.requests.length === 0 && !trial.source;
      // A table that is being refreshed was not judged.
      this.calmSnapshot = isCalm && survey.refreshing.size === 0 ? survey.snapshot : undefined;
      if (isCalm && !demanded) return this.judged(survey);
      this.pending = { survey, marker: await sendMarker(db, { slot: runtime.slot, wants: "commit" }) };
    });
  }
}
