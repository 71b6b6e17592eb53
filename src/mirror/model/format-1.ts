import { invariant, type Problem } from "../../base/index.js";
import type { Shape, SourceName } from "../../postgres/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import { type Need, type Placement, type Refresh, refreshOf, type TableState } from "./table-state.js";
import { transition } from "./transition.js";

/** Format 1 kept a table's state as these members of its record. */
export interface Format1State {
  readonly placedAs?: SourceName;
  readonly replaces?: string;
  readonly blocked?: string;
  readonly partial?: boolean;
  readonly refresh?: Refresh & { readonly stopped?: string; readonly retryAtMs?: number };
}

/** What tells whether format 1 left a table's rows wrong. */
export interface Format1Rows {
  readonly shape: Shape;
  readonly tallies: readonly ColumnTally[];
  readonly options: { readonly types: readonly { readonly column: string; readonly attnum?: number }[] };
}

/**
 * It rounded and rejected values unasked, left out an SRID that the column's type modifier does not give, and kept a
 * departed partition's rows beside those that took their place.
 */
function repairOf({ shape, tallies, options }: Format1Rows): Need | undefined {
  const changed = shape.columns.filter(
    ({ name, attnum, type }) =>
      (tallies.some(({ column, rounded, rejected }) => column === name && rounded + rejected > 0) ||
        (type.extension === "geometry" && type.baseModifier < 1 << 8)) &&
      !options.types.some((choice) =>
        choice.attnum === undefined ? choice.column === name : choice.attnum === attnum,
      ),
  );
  const names = changed.map(({ name }) => name).join(", ");
  if (changed.length > 0) return { leaves: "all", reason: `an earlier release rounded or left out values of ${names}` };
  return shape.kind === "partitioned" ? { leaves: [], reason: "its kept rows are checked for doubles" } : undefined;
}

function repaired(state: TableState, need: Need | undefined): TableState {
  const refresh = refreshOf(state);
  if (!need || (refresh && (refresh.leaves === "all" || need.leaves !== "all"))) return state;
  // The record is migrated at each read until it is written again, and must come out the same.
  const circumstances = { nowMs: 0, refreshId: "format-1", asOfMs: undefined };
  return transition(state, { kind: "needs-refresh", need }, circumstances).state;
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

export function migrateTableRecord<Rest extends Format1Rows>(
  record: Rest & Format1State,
): Omit<Rest, keyof Format1State> & { state: TableState } {
  const { placedAs, replaces, blocked, partial, refresh, ...rest } = record;
  return { ...rest, state: repaired(stateFrom({ placedAs, replaces, blocked, partial, refresh }), repairOf(record)) };
}
