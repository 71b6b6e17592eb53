import { type Entry, STAMP_NUMBERS, type TransactionFilter } from "../apply/change-log.js";
import { Obstacle } from "../apply/obstacle.js";

/** The `_at` and `_seq` of one transaction or copy. */
export interface Stamp {
  readonly atUs: number;
  readonly seq: number;
}

/**
 * The stamps of the transactions that a replay meets. One that a copy did not see can be older than the copy, and the
 * source's clock can have been set back, so each is raised above those that the history has.
 */
export class Stamps {
  /** In the order of their commits. */
  readonly transactions: readonly Stamp[];
  readonly copy: Stamp | undefined;
  private readonly byXid: ReadonlyMap<number, Stamp>;

  constructor(entries: readonly Entry[], wanted: TransactionFilter | undefined, lastSeq: number, copyAtUs?: number) {
    const found = new Map<number, { atUs: number; seq: number }>();
    for (const { stamps = [] } of entries) {
      for (let at = 0; at < stamps.length; at += STAMP_NUMBERS)
        if (wanted?.(stamps[at]!) ?? true) found.set(stamps[at]!, { atUs: stamps[at + 1]!, seq: stamps[at + 2]! });
    }
    const transactions = [...found.values()].sort((a, b) => a.seq - b.seq);
    let previous = lastSeq;
    for (const stamp of transactions) {
      stamp.seq = Math.max(stamp.seq, previous + 1);
      previous = stamp.seq;
    }
    [this.transactions, this.byXid] = [transactions, found];
    this.copy = copyAtUs === undefined ? undefined : { atUs: copyAtUs, seq: Math.max(copyAtUs, previous + 1) };
  }

  of(xid: number): Stamp {
    const stamp = this.byXid.get(xid);
    if (!stamp) throw new Obstacle({ leaves: "all", reason: "its changes came without the times of their commits" });
    return stamp;
  }

  /** For what happened unannounced after `seq`: the earliest time at which it may have. */
  after(seq: number): Stamp {
    const stamp = this.transactions.find((each) => each.seq > seq) ?? this.copy ?? this.transactions.at(-1);
    if (!stamp) throw new Obstacle({ leaves: [], reason: "it changed unannounced" });
    return stamp;
  }
}
