import { childController, type WorkerPool } from "../../base/index.js";
import { HASH_WORDS } from "../../columns/index.js";
import { type Connection, copyRows, quoteName, subquery } from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import { sumTallies } from "../../system-tables/index.js";
import { MisfitError, uniteMisfits } from "./misfits.js";
import type { ResultShape } from "./result-shape.js";
import type { CopiedRange, QueryTasks, RangeInput } from "./tasks.js";
import { isTime, joinSpans, shownMark, spanOf } from "./watermark.js";

/** Conditions that part the rows by equal stretches of the watermark. The first takes the rows that have none. */
async function rangeConditions(
  db: Connection,
  { query, watermark, columns }: ResultShape,
  rangeCount: number,
): Promise<(string | undefined)[]> {
  if (!watermark || rangeCount === 1) return [undefined];
  const name = quoteName(watermark.name);
  const ends = { query: `SELECT unnest(ARRAY[min(${name}), max(${name})]) AS ${name} FROM ${subquery(query)}` };
  const cuts = new Set<string>();
  for await (const rows of copyRows(db, ends, [columns[watermark.place]!], {})) {
    const { low, high } = spanOf(rows.columns[0]!.column) ?? { low: 0n, high: 0n };
    for (let range = 1; range < rangeCount && high > low; range++) {
      const cut = low + 1n + ((high - low - 1n) * BigInt(range)) / BigInt(rangeCount);
      cuts.add(isTime(watermark) ? `'${shownMark(watermark, cut)}'` : String(cut));
    }
  }
  if (cuts.size === 0) return [undefined];
  const bounds = [...cuts];
  const above = bounds.map(
    (cut, at) => `${name} >= ${cut}${at + 1 < bounds.length ? ` AND ${name} < ${bounds[at + 1]}` : ""}`,
  );
  return [`${name} < ${bounds[0]} OR ${name} IS NULL`, ...above];
}

/** What stays behind if this fails is an orphan, which maintenance removes. */
export async function removeCopy(storage: Storage, { files }: CopiedRange): Promise<void> {
  for (const { path } of files) await storage.delete(path).catch(() => undefined);
}

export interface Copier {
  readonly pool: WorkerPool<QueryTasks>;
  readonly storage: Storage;
  readonly rangeCount: number;
  readonly signal: AbortSignal;
  onProgress(): void;
}

/** Writes the query's whole result, as `db`'s snapshot has it, into files that no table has yet. */
export async function copyResult(
  db: Connection,
  copier: Copier,
  input: Omit<RangeInput, "exported" | "condition">,
): Promise<CopiedRange> {
  const exported = await db.value<string>("SELECT pg_export_snapshot()");
  // A key's rows may lie in several ranges, so the latest of them can be told only in one.
  const conditions = await rangeConditions(db, input.shape, input.latestOnly ? 1 : copier.rangeCount);
  const failed = childController(copier.signal);
  const outcomes = await Promise.all(
    conditions.map((condition) =>
      copier.pool
        .run("copyRange", { ...input, exported, condition }, { signal: failed.signal, onProgress: copier.onProgress })
        .catch((error: unknown) => failed.abort(error)),
    ),
  );
  const ranges = outcomes.filter((range) => range !== undefined) as CopiedRange[];
  const whole = {
    files: ranges.flatMap(({ files }) => files),
    misfits: ranges.map(({ misfits }) => misfits).reduce(uniteMisfits, undefined),
    tallies: sumTallies(ranges.flatMap(({ tallies }) => tallies)),
    span: ranges.map(({ span }) => span).reduce(joinSpans, undefined),
    checksum: new Uint32Array(HASH_WORDS).map((_, at) => ranges.reduce((sum, { checksum }) => sum + checksum[at]!, 0)),
  };
  if (whole.misfits) failed.abort(new MisfitError(whole.misfits));
  if (failed.signal.aborted) await removeCopy(copier.storage, whole);
  failed.signal.throwIfAborted();
  failed.abort();
  return whole;
}
