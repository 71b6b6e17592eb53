import type { Lease, LeaseStore } from "../catalog/index.js";

/** A further writer to the same table is covered only by the grace period. */
const MOST_WRITERS = 16;

function leaseNames(location: string): string[] {
  return Array.from({ length: MOST_WRITERS }, (_, writer) => `writing/${writer}/${location}`);
}

/** Clean-up spares what is written to the table's folder from now until the lease ends, however long that takes. */
export async function protectPendingFiles(catalog: LeaseStore, location: string): Promise<Lease | undefined> {
  for (const name of leaseNames(location)) {
    const lease = await catalog.acquireLease(name);
    if (lease) return lease;
  }
  return undefined;
}

/** When the earliest of those writers began, or infinity. Ask before loading the table, which then has their files. */
export async function pendingSinceMs(catalog: LeaseStore, location: string): Promise<number> {
  const holders = await Promise.all(leaseNames(location).map((name) => catalog.leaseHolder(name)));
  return Math.min(...holders.map((holder) => holder?.sinceMs ?? Number.POSITIVE_INFINITY));
}
