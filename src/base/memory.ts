import { totalmem } from "node:os";

export const DEFAULT_MEMORY_BYTES = 1024 ** 3;

interface Loan {
  /** Of `memory`. */
  readonly share: number;
  /** How many of that size a process can have at once. */
  readonly count: number;
}

/** Those of a process that runs or serves the lake. The mirrors divide the first four among them. */
export const RUNNING_LOANS = {
  /** Received, being committed, in the worker, decoded and encoded. */
  batch: { share: 1 / 24, count: 5 },
  /** Key indexes above all. A query's mirror has the same for its own. */
  applierCache: { share: 1 / 4, count: 1 },
  copierCache: { share: 1 / 16, count: 1 },
  sessionCache: { share: 1 / 128, count: 1 },
  /** These two count JSON. Maintenance opens the catalog again on its thread. */
  metadataCache: { share: 3 / 64, count: 2 },
  projectionCache: { share: 1 / 64, count: 2 },
  maintenanceCache: { share: 1 / 16, count: 1 },
  sortedRows: { share: 3 / 32, count: 1 },
  /** One for manifests and footers, and one for row groups. */
  outputCache: { share: 1 / 16, count: 2 },
} as const satisfies Record<string, Loan>;

/** Those of `lake load` and `lake sql`, which run none of the above but the catalog. */
export const COMMAND_LOANS = {
  metadataCache: { ...RUNNING_LOANS.metadataCache, count: 1 },
  projectionCache: { ...RUNNING_LOANS.projectionCache, count: 1 },
  commandCache: { share: 1 / 8, count: 1 },
  loadThreads: { share: 3 / 4, count: 1 },
} as const satisfies Record<string, Loan>;

/** Of `server.sql.memory`, in a process of its own. The rest is for Node, and for all that DuckDB does not count. */
export const SANDBOX_LOANS = {
  sandboxedQuery: { share: 1 / 2, count: 1 },
} as const satisfies Record<string, Loan>;

const LOANS = { ...RUNNING_LOANS, ...COMMAND_LOANS, ...SANDBOX_LOANS };

/** The bytes that one borrower gets. Whatever stays in memory, or grows with the data, takes its size from here. */
export function lend(borrower: keyof typeof LOANS, memoryBytes = DEFAULT_MEMORY_BYTES): number {
  return Math.floor(memoryBytes * LOANS[borrower].share);
}

/** A query that a person or a program runs for itself is bound by the machine, and not by `memory`. */
export function ownQueryBytes(): number {
  return Math.floor(Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY) / 2);
}
