import { formatLsn, type Instant, type Lsn, parseLsn } from "../../postgres/index.js";

/** How far the streaming tables are known to be right. It speaks of the past, so it stays true when nothing runs. */
export interface Freshness {
  /** Readers see all that the source committed before this, by its clock. */
  readonly asOfMs: number;
  /** And all before this position. There is none while a change is known to be on its way. */
  readonly position?: string | undefined;
}

/** Where the stream stands. */
export interface Reception {
  readonly position: Lsn;
  /** When the last transaction that came committed. */
  readonly lastAtMs: number | undefined;
  /** When the first one committed that has come, or is coming, and is not in the lake. */
  readonly pendingAtMs: number | undefined;
}

/** Past this, every other one is forgotten, which only makes the lag a coarser bound. */
const MOST_INSTANTS = 4096;

/**
 * Works out freshness from two things. The stream tells which rows have come. It cannot tell of a table that is new, has
 * left the publication or has changed unannounced, so somebody must also vouch for the source's catalog.
 */
export class FreshnessClock {
  private instants: Instant[] = [];
  private vouched: Instant | undefined;
  /** When a migration committed that no reconciliation has seen yet. */
  private migratedAtMs: number | undefined;
  private latest: Freshness | undefined;

  constructor(stored: Freshness | undefined) {
    this.latest = stored;
  }

  /** `committed` is the mirror's position, before which the stream never goes back. */
  saw(instant: Instant, committed: Lsn): void {
    const past = this.instants.findLastIndex(({ position }) => position <= committed);
    const kept = this.instants.slice(Math.max(0, past)).filter(({ position }) => position < instant.position);
    this.instants = [...(kept.length < MOST_INSTANTS ? kept : kept.filter((_, at) => at % 2 === 0)), instant];
  }

  /** Up to this instant, the stream has told of every change to the source's catalog that matters. */
  vouch(instant: Instant): void {
    if (instant.atMs > (this.vouched?.atMs ?? 0)) this.vouched = instant;
  }

  migrated(atMs: number): void {
    this.migratedAtMs ??= atMs;
  }

  /** The tables are what the source's catalog had at this instant. `isLatest` says that it saw every migration so far. */
  reconciled(instant: Instant, isLatest: boolean): void {
    this.vouch(instant);
    this.migratedAtMs = isLatest ? undefined : Math.max(instant.atMs, this.migratedAtMs ?? 0);
  }

  read({ position, lastAtMs = 0, pendingAtMs }: Reception): Freshness | undefined {
    const { vouched, migratedAtMs, latest } = this;
    if (!vouched) return latest;
    const probedAtMs = this.instants.findLast((instant) => instant.position <= position)?.atMs ?? 0;
    const receivedAtMs = pendingAtMs ?? Math.max(probedAtMs, lastAtMs);
    const asOfMs = Math.max(latest?.asOfMs ?? 0, Math.min(receivedAtMs, vouched.atMs, migratedAtMs ?? Infinity));
    const isLevel = pendingAtMs === undefined && migratedAtMs === undefined;
    this.latest = {
      asOfMs,
      ...(isLevel && { position: formatLsn(position < vouched.position ? position : vouched.position) }),
    };
    return this.latest;
  }
}

/** The most that the oldest change which readers cannot see may have aged by now. */
export function lagMs(freshness: Freshness | undefined, now: Instant): number | undefined {
  if (!freshness?.asOfMs) return undefined;
  const isLevel = freshness.position !== undefined && parseLsn(freshness.position) >= now.position;
  return isLevel ? 0 : Math.max(0, now.atMs - freshness.asOfMs);
}
