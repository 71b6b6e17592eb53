import { isLakeError } from "../base/index.js";
import { displayName } from "../catalog/index.js";
import { type QueryCondition, type QueryConfig, QueryMirror } from "../feeds/index.js";
import { type Finding, type MirrorContext, type MirrorStatus, pauseMirror, resumeMirror } from "../mirror/index.js";
import { describeTally } from "../system-tables/index.js";
import type { Mirror } from "./mirror.js";

function stateOf({ isPaused, isRunning, asOfMs, error, isCopying }: QueryCondition): MirrorStatus["state"] {
  if (isPaused) return "paused";
  if (!isRunning) return asOfMs === undefined ? "new" : "stopped";
  return error ? "failing" : isCopying || asOfMs === undefined ? "copying" : "streaming";
}

function statusOf(name: string, condition: QueryCondition): MirrorStatus {
  const { asOfMs, tallies, error } = condition;
  const [state, table] = [stateOf(condition), displayName(condition.table)];
  return {
    name,
    state,
    healthy: state === "copying" || state === "streaming",
    problems: state === "copying" || state === "streaming" ? [] : [{ cause: error ?? `It is ${state}.` }],
    position: undefined,
    lagSeconds: asOfMs && Math.round(Math.max(0, Date.now() - asOfMs) / 100) / 10,
    lagBytes: undefined,
    slot: undefined,
    slotBytes: undefined,
    tables: [{ name: table, state: state === "copying" ? state : "streaming", reason: undefined, copy: undefined }],
    warnings: tallies.map(
      (tally) => `${table}.${describeTally(tally)} To hold every value, cast the column to text in the query.`,
    ),
    lastError: error,
  };
}

function problem(error: unknown): Finding {
  if (isLakeError(error)) return { level: "problem", message: error.message, fix: error.fix };
  throw error;
}

export function queryMirror(config: QueryConfig, context: MirrorContext): Mirror {
  const mirror = new QueryMirror(config, context);
  const { runner } = mirror;
  return {
    name: config.name,
    log: context.log,
    hasSlot: false,
    run: ({ signal, until, standby = false }) =>
      until === "stopped" ? runner.run(signal, standby) : runner.catchUp(signal),
    wait: (signal) => runner.wait(signal),
    status: async () => statusOf(config.name, await mirror.condition()),
    examine: async () => ({
      findings: [await mirror.check().then((message): Finding => ({ level: "ok", message }), problem)],
      changes: [],
    }),
    async tables(name) {
      const { table } = await mirror.condition();
      return name === undefined || name === table.name || name === displayName(table) ? [displayName(table)] : [];
    },
    resync: (_, signal) => runner.resync(signal),
    verify: async (_, signal) => [await mirror.verify(signal)],
    pause: (signal) => pauseMirror(config, context, signal),
    resume: () => resumeMirror(config, context),
    teardown: () => mirror.release().then(() => ({ removed: [], leftSql: undefined })),
  };
}
