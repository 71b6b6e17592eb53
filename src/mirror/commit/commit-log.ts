import { appendTo, COMMITS, type CommitFacts, commitRows } from "../../system-tables/index.js";
import type { Runtime } from "../state/runtime.js";
import type { PendingCommit } from "./pending-commit.js";

/** A file and a snapshot for each row would double the cost of a commit, so rows gather in the mirror's state first. */
const FLUSH_MS = 30_000;
const FLUSH_ROWS = 100;

export function flushDueInMs(waiting: readonly CommitFacts[]): number {
  return waiting[0] ? waiting[0].atMs + FLUSH_MS - Date.now() : Infinity;
}

/** Adds the facts to `_lake.commits` as part of their own commit, or keeps them for a later one. Returns those kept. */
export async function logCommits(
  runtime: Runtime,
  commit: PendingCommit,
  facts: readonly CommitFacts[],
  now: boolean,
): Promise<readonly CommitFacts[]> {
  const { catalog, io, config, state } = runtime;
  if (facts.length === 0) return facts;
  const flushes = now || facts.length >= FLUSH_ROWS || flushDueInMs(facts) <= 0;
  commit.state.push(state.change("commits", flushes ? undefined : { facts }));
  if (!flushes) return facts;
  commit.tables.push(await appendTo(catalog, io, COMMITS, { rows: commitRows(config.name, facts) }));
  return [];
}
