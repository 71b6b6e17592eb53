import type { CopyProgress } from "../model/api.js";
import type { StartedCopy } from "./copy-plan.js";

/** Estimates how far a copy is. Finished ranges tell how many rows the others have; before that, statistics do. */
export class ProgressMeter {
  private readonly startedAtMs = Date.now();
  /** By range, in this attempt. */
  private readonly rows = new Map<number, number>();

  constructor(private readonly copy: StartedCopy) {}

  add(range: number, rows: number): void {
    this.rows.set(range, this.rowsOf(range) + rows);
  }

  rowsOf(range: number): number {
    return this.copy.done.get(range)?.rows ?? this.rows.get(range) ?? 0;
  }

  read(): CopyProgress {
    const { plan, done } = this.copy;
    const sum = (amounts: Iterable<number>): number => [...amounts].reduce((total, amount) => total + amount, 0);
    const rows = sum(plan.ranges.map((_, index) => this.rowsOf(index)));
    const finishedShare = sum([...done.keys()].map((index) => plan.ranges[index]!.share));
    const finishedRows = sum([...done.values()].map((range) => range.rows));
    const expected = finishedRows > 0 ? finishedRows / finishedShare : plan.expectedRows;
    const rowsPerSecond = Math.round(sum(this.rows.values()) / Math.max(0.001, (Date.now() - this.startedAtMs) / 1000));
    const known = expected > 0 && rowsPerSecond > 0;
    return {
      rows,
      done: done.size === plan.ranges.length ? 1 : Math.min(0.99, expected > 0 ? rows / expected : finishedShare),
      rowsPerSecond,
      secondsLeft: known ? Math.ceil(Math.max(0, expected - rows) / rowsPerSecond) : undefined,
    };
  }
}
