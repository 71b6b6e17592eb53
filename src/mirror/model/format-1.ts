import { invariant, type Problem } from "../../base/index.js";
import type { SourceName } from "../../postgres/index.js";
import type { Placement, Refresh, TableState } from "./table-state.js";

/** Format 1 kept a table's state as these members of its record. */
export interface Format1State {
  readonly placedAs?: SourceName;
  readonly replaces?: string;
  readonly blocked?: string;
  readonly partial?: boolean;
  readonly refresh?: Refresh & { readonly stopped?: string; readonly retryAtMs?: number };
}

function problemFrom(text: string): Problem {
  const [cause = "", ...fix] = text.split("\n");
  return { cause, fix: fix.join("\n") || undefined };
}

function stateFrom({ placedAs, replaces, blocked, partial = false, refresh: old }: Format1State): TableState {
  const clash = blocked === undefined ? undefined : problemFrom(blocked);
  const placement: Placement = placedAs
    ? { kind: "placed", name: placedAs, partial, ...(clash && { clash }) }
    : { kind: "pending", replaces };
  if (!old) {
    invariant(placement.kind === "placed", "a table without a lake table awaits its copy");
    return { kind: "streaming", placement };
  }
  const { stopped, retryAtMs = 0, ...refresh } = old;
  if (placement.kind === "pending" && clash) return { kind: "blocked", placement, refresh, problem: clash };
  if (stopped) return { kind: "stopped", placement, refresh, problem: problemFrom(stopped), retryAtMs };
  return { kind: "refreshing", placement, refresh };
}

export function migrateTableRecord<Rest>(
  record: Rest & Format1State,
): Omit<Rest, keyof Format1State> & { state: TableState } {
  const { placedAs, replaces, blocked, partial, refresh, ...rest } = record;
  return { ...rest, state: stateFrom({ placedAs, replaces, blocked, partial, refresh }) };
}
