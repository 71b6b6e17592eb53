import type { QueryState } from "./state.js";

const LEAST_PATIENCE_MS = 15_000;
const LONGEST_FINISH_MS = 600_000;
const WRITE_INTERVAL_MS = 1000;

/**
 * Keeps on record by when one refresh must next make progress. Whoever reads status holds that against the clock, so
 * it also tells of a process that is frozen, or that cannot write to the catalog.
 */
export class Deadline {
  /** The longest that this refresh has gone without progress. */
  longestSilenceMs = 0;
  private readonly startedAtMs = Date.now();
  private progressAtMs = this.startedAtMs;
  private writtenAtMs = 0;
  private writing: Promise<void> = Promise.resolve();

  /** `usualSilenceMs` is from earlier refreshes, since a query may rightly think for long before its first row. */
  constructor(
    private readonly state: QueryState,
    private readonly usualSilenceMs: number,
  ) {}

  readonly extend = (): void => {
    const nowMs = Date.now();
    this.longestSilenceMs = Math.max(this.longestSilenceMs, nowMs - this.progressAtMs);
    this.progressAtMs = nowMs;
    if (nowMs - this.writtenAtMs < WRITE_INTERVAL_MS) return;
    this.writtenAtMs = nowMs;
    // What follows the last row takes time in proportion to the rows.
    const finishMs = Math.min(LONGEST_FINISH_MS, nowMs - this.startedAtMs);
    const atMs = nowMs + Math.max(LEAST_PATIENCE_MS, 3 * this.usualSilenceMs, finishMs);
    // A deadline that cannot be moved passes, which is the report of that.
    this.writing = this.writing.then(() => this.state.write("deadline", { atMs })).catch(() => undefined);
  };

  /** The deadline for the start of the next refresh, once no write of this one's can overtake it. */
  async afterRest(restMs: number): Promise<{ readonly atMs: number }> {
    await this.settled();
    return { atMs: Date.now() + restMs + LEAST_PATIENCE_MS };
  }

  settled(): Promise<void> {
    return this.writing;
  }
}
