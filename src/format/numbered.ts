import { LAST_ADDED } from "./table-changes.js";
import { invalid } from "./table-metadata.js";

const HIGHEST_PROPOSAL = 2 ** 30;

/** A table's schemas, specs or sort orders, or a view's versions, while a commit adds to them. */
export class Numbered<Key extends string, T extends Readonly<Record<Key, number>>> {
  /** What the commit means by LAST_ADDED, and by the IDs that it proposed. */
  private readonly aliases = new Map<number, number>();

  constructor(
    private readonly noun: string,
    private readonly key: Key,
    public items: readonly T[],
    private readonly same: (a: Omit<T, Key>, b: Omit<T, Key>) => boolean,
    private readonly firstId = 0,
  ) {}

  /**
   * A proposed ID above all others is kept, as the caller may have written it into manifests. Otherwise the item gets
   * the ID of an equal one, or the next.
   */
  add(item: Omit<T, Key>, proposedId: number | undefined): T {
    const nextId = this.items.reduce((next, each) => Math.max(next, each[this.key] + 1), this.firstId);
    const isFresh = proposedId !== undefined && proposedId >= nextId && proposedId < HIGHEST_PROPOSAL;
    let added = isFresh ? undefined : this.items.find((each) => this.same(each, item));
    if (!added) {
      added = { ...item, [this.key]: isFresh ? proposedId : nextId } as unknown as T;
      this.items = [...this.items, added];
    }
    for (const alias of [LAST_ADDED, proposedId ?? LAST_ADDED]) this.aliases.set(alias, added[this.key]);
    return added;
  }

  find(id: number): T | undefined {
    return this.items.find((each) => each[this.key] === id);
  }

  /** By the ID that an update names. Another commit may have taken a proposed ID first. */
  get(id: number): T {
    const found = this.find(this.resolve(id));
    if (found) return found;
    throw invalid(id === LAST_ADDED ? `No ${this.noun} has been added` : `There is no ${this.noun} with the ID ${id}`);
  }

  resolve(id: number): number {
    return this.aliases.get(id) ?? id;
  }

  remove(ids: readonly number[], inUse: number): void {
    const removed = new Set(ids);
    if (removed.has(inUse)) throw invalid(`The ${this.noun} ${inUse} is in use, and cannot be removed`);
    this.items = this.items.filter((each) => !removed.has(each[this.key]));
  }
}
