import { displayName, type TableName } from "../../catalog/index.js";
import { inSnapshot } from "../../postgres/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import type { QueryConfig, QueryContext } from "./config.js";
import { describeResult } from "./result-shape.js";
import { QueryRunner } from "./run.js";
import { type Health, QueryState } from "./state.js";
import { mirrorTarget } from "./table.js";
import { type Comparison, compareWithQuery } from "./verify.js";

const SOURCE_TIMEOUT_MS = 30_000;

export interface QueryCondition extends Health {
  readonly table: TableName;
  readonly isRunning: boolean;
  readonly isPaused: boolean;
  readonly isFilled: boolean;
  /** The table lacks no change from before this time. Undefined where that is unknown. */
  readonly completeAtMs: number | undefined;
  /** By when the mirror must next make progress. */
  readonly deadlineMs: number | undefined;
  readonly tallies: readonly ColumnTally[];
}

/** Keeps one table equal to a query's result. It only ever reads its source. */
export class QueryMirror {
  readonly runner: QueryRunner;
  private readonly state: QueryState;

  constructor(
    private readonly config: QueryConfig,
    private readonly context: QueryContext,
  ) {
    this.state = new QueryState(context.catalog, config.name);
    this.runner = new QueryRunner(config, context);
  }

  /** Needs no source. */
  async condition(): Promise<QueryCondition> {
    const { state } = this;
    const record = await state.record();
    const table = record?.definition ? await this.context.catalog.findTableById(record.uuid) : undefined;
    return {
      ...(await state.read("health")),
      table: table?.name ?? this.config.to,
      isRunning: await state.isRunning(),
      isPaused: (await state.read("paused")) !== undefined,
      isFilled: table !== undefined,
      completeAtMs: table && record?.completeAtMs,
      deadlineMs: (await state.read("deadline"))?.atMs,
      tallies: record?.tallies ?? [],
    };
  }

  /** Rejects with what would fail a refresh before any row is read. Otherwise it says what a refresh will do. */
  async check(): Promise<string> {
    const { config, context, state } = this;
    const target = await mirrorTarget(context.catalog, config, await state.record());
    const shape = await inSnapshot(config.source, { signal: AbortSignal.timeout(SOURCE_TIMEOUT_MS) }, (db) =>
      describeResult(db, config, true),
    );
    const how = !shape.watermark
      ? "replaces the rows of"
      : `${shape.key.length > 0 ? "upserts" : "appends"} new rows by ${shape.watermark.name} into`;
    return `The query runs. Each refresh ${how} ${displayName(target.name)}.`;
  }

  async verify(signal: AbortSignal): Promise<Comparison> {
    await this.runner.catchUp(signal);
    signal.throwIfAborted();
    return compareWithQuery(this.config, this.context, signal);
  }

  /** Makes its table an ordinary one. If the mirror runs again, it carries on that table's history with a new copy. */
  async release(): Promise<void> {
    const { state } = this;
    const { catalog } = this.context;
    await this.runner.exclusively(async (lease) => {
      const record = await state.record();
      const table = record && (await catalog.findTableById(record.uuid));
      const isOwn = table?.model.mirror?.mirror === this.config.name;
      await catalog.commit({
        author: "mirror",
        tables:
          table && isOwn ? [{ name: table.name, uuid: table.uuid, requirements: [], updates: [], binding: null }] : [],
        state: [
          state.change("query", record && { ...record, definition: undefined, marks: [], tallies: [] }),
          state.change("health", undefined),
          state.change("deadline", undefined),
          state.change("paused", undefined),
          ...(await state.asks()).map(({ removal }) => removal),
        ],
        lease,
      });
    });
  }
}
