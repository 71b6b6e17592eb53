import { expect, test } from "vitest";
import { migrateTableRecord } from "../../src/mirror/model/format-1.js";
import { transition } from "../../src/mirror/model/transition.js";

const now = { nowMs: 1000, refreshId: "new", asOfMs: 900 };
const [name, other] = [
  { schema: "public", name: "t" },
  { schema: "public", name: "u" },
];
const problem = { cause: "No right." };
const placed = { kind: "placed", name, partial: false };
const pending = { kind: "pending" };
const refresh = {
  id: "old",
  leaves: [7],
  reason: "attached",
  asked: false,
  doubtful: false,
  newLeaves: [],
  asOfMs: 500,
};
const whole = { leaves: "all", reason: "rewritten" };

const streaming = { kind: "streaming", placement: placed };
const refreshing = { kind: "refreshing", placement: placed, refresh };
const arriving = { ...refreshing, placement: pending, refresh: { ...refresh, leaves: "all", empty: true } };
const stopped = { ...refreshing, kind: "stopped", problem, retryAtMs: 0 };
const retrying = { ...refreshing, kind: "retrying", problem };
const blocked = { ...arriving, kind: "blocked", problem };
const swap = { kind: "swapped", name, whole: true };

test.each([
  [
    "an obstacle starts a refresh, stale from now",
    streaming,
    { kind: "needs-refresh", need: whole },
    { kind: "refreshing", refresh: { id: "new", leaves: "all", asOfMs: 900, asked: false } },
    [],
  ],
  [
    "a second need joins the first, and the table is no fresher",
    refreshing,
    { kind: "needs-refresh", need: { leaves: [8], reason: "x" } },
    { refresh: { id: "new", leaves: [8, 7], asOfMs: 500 } },
    [],
  ],
  [
    "an announced partition does not restart the copy",
    refreshing,
    { kind: "partitions-announced", leaves: [9] },
    { refresh: { id: "old", newLeaves: [9] } },
    [],
  ],
  [
    "a failure stops it, to be copied whole",
    refreshing,
    { kind: "failed", reason: "attached", problem },
    { kind: "stopped", problem, refresh: { leaves: "all" } },
    [],
  ],
  [
    "a retry keeps the problem",
    stopped,
    { kind: "reconciled" },
    { kind: "retrying", problem, refresh: { id: "new" } },
    [],
  ],
  [
    "a costly copy is not retried early",
    { ...stopped, retryAtMs: 2000 },
    { kind: "reconciled" },
    { kind: "stopped" },
    [],
  ],
  [
    "a lost slot does not hide the problem",
    stopped,
    { kind: "needs-refresh", need: whole },
    { kind: "retrying", problem },
    [],
  ],
  [
    "a resync is a remedy, and reads rows",
    { ...stopped, refresh: arriving.refresh },
    { kind: "resync" },
    { kind: "refreshing", refresh: { asked: true, empty: false } },
    [],
  ],
  ["a swap ends the problem", retrying, swap, streaming, ["forget-copy", "clear-spool"]],
  [
    "an empty first copy leaves it partial",
    arriving,
    swap,
    { placement: { partial: true } },
    ["forget-copy", "clear-spool"],
  ],
  [
    "a swap drops the table that it replaces",
    { ...arriving, placement: { ...pending, replaces: "x" } },
    swap,
    { kind: "streaming" },
    ["forget-copy", "drop-lake-table", "clear-spool"],
  ],
  [
    "a spool that cannot be followed stays for the next refresh",
    refreshing,
    { ...swap, rest: { need: whole, doubtful: true, applied: "1:1:" } },
    { kind: "refreshing", refresh: { id: "new", applied: "1:1:", doubtful: true, asOfMs: 500 } },
    ["forget-copy"],
  ],
  [
    "a first copy waits for its name",
    arriving,
    { kind: "name-taken", problem },
    { kind: "blocked", problem },
    ["reconcile"],
  ],
  ["also through a resync", blocked, { kind: "resync" }, { kind: "blocked" }, []],
  [
    "and then goes on",
    blocked,
    { kind: "name-free", name, moves: false },
    { kind: "refreshing", placement: pending },
    [],
  ],
  [
    "a renamed table streams on under its old name",
    streaming,
    { kind: "name-taken", problem },
    { kind: "streaming", placement: { name, clash: problem } },
    ["reconcile"],
  ],
  [
    "until it can have the new one",
    streaming,
    { kind: "name-free", name: other, moves: true },
    { placement: { name: other } },
    ["rename-lake-table"],
  ],
  [
    "taking over a dropped table's name is a first copy",
    streaming,
    { kind: "retargeted", from: "a", to: "b", reason: "x" },
    { placement: { kind: "pending", replaces: "a" }, refresh: { leaves: "all", asked: true, asOfMs: undefined } },
    [],
  ],
  [
    "so is the loss of its lake table",
    streaming,
    { kind: "lake-table-lost" },
    { kind: "refreshing", placement: pending },
    [],
  ],
])("%s", (_, state, event, next, effects) => {
  const before = structuredClone(state);
  const result = transition(state, event, now);
  expect(result.state).toMatchObject(next);
  expect(result.effects.map(({ kind }) => kind)).toEqual(expect.arrayContaining(effects));
  expect([result.effects.length, state]).toEqual([effects.length, before]);
});

test.each([
  [{ placedAs: name }, streaming],
  [
    { placedAs: name, partial: true, blocked: "Taken.\nRename it." },
    { placement: { partial: true, clash: { cause: "Taken.", fix: "Rename it." } } },
  ],
  [{ placedAs: name, refresh }, refreshing],
  [
    { placedAs: name, refresh: { ...refresh, stopped: "No right.", retryAtMs: 5 } },
    { ...stopped, retryAtMs: 5 },
  ],
  [
    { refresh, replaces: "x" },
    { kind: "refreshing", placement: { kind: "pending", replaces: "x" } },
  ],
  [
    { refresh, blocked: "No right." },
    { kind: "blocked", problem },
  ],
])("the record %j of format 1 gets its state", (old, state) => {
  const rest = { shape: { kind: "table", columns: [], leaves: [] }, tallies: [], options: { types: [] } };
  const record = migrateTableRecord({ ...rest, ...old });
  expect(record).toMatchObject({ ...rest, state });
  expect(Object.keys(record)).toEqual([...Object.keys(rest), "state"]);
});
