import { invariant, isLakeError, type Problem, problemOf } from "../../base/index.js";
import type { Committer, StateStore, StoredTable, TableChange, Verdict } from "../../catalog/index.js";
import {
  type Connection,
  ConnectionPool,
  checkFilter,
  holds,
  type Shape,
  type SourceSnapshot,
  sourceName,
} from "../../postgres/index.js";
import { openStorage } from "../../storage/index.js";
import { EMPTY_REPORT } from "../../system-tables/index.js";
import { TableIO } from "../../writer/index.js";
import type { Entry, StreamEntry } from "../apply/change-log.js";
import { type ReplayInput, replay } from "../apply/replay.js";
import type { Predecessor } from "../apply/swap.js";
import { takeNote } from "../commit/batch-commit.js";
import { PendingCommit } from "../commit/pending-commit.js";
import { placeTables } from "../commit/placement.js";
import { route } from "../commit/routing.js";
import { planFields, shapesIn } from "../copy/copy-plan.js";
import { checkMirrorable } from "../copy/source-access.js";
import type { MirrorConfig } from "../model/api.js";
import { isPlaced, type Need, problemIn, type Refresh, runningRefresh, unite } from "../model/table-state.js";
import { wantsWholeRows } from "../options/computations.js";
import { scrubbed } from "../options/hiding.js";
import { type MappedColumn, mappedColumns } from "../options/layout.js";
import { type NameBinding, namedColumns } from "../options/rules.js";
import { isUnaltered } from "../schema/assessment.js";
import { lakeSchemaOf } from "../schema/evolution.js";
import type { SchemaChange } from "../schema/schema-changes.js";
import { type Choice, chooseTables } from "../setup/choice.js";
import { tableWarnings } from "../setup/warnings.js";
import { destination, lakeName, type SourceRecord, type TableRecord } from "../state/records.js";
import { draftOf, type MirrorTerms, targetOf } from "../state/runtime.js";
import { MirrorState } from "../state/store.js";
import { judge } from "../stream/reconciliation.js";

/** No table has this oid. A name that is bound to it counts as that of a dropped table, which is no mistake. */
const UNSEEN = 0;

export interface DryRunSource {
  readonly db: Connection;
  readonly publication: string;
  /** As a copy does first. Gives each table's shape afterwards, or why it cannot be published. */
  publish(tables: readonly { shape: Shape; wholeRows: boolean }[]): Promise<Map<number, Shape | Problem>>;
}

export interface DryRunContext {
  /** An empty one. */
  readonly catalog: MirrorTerms["catalog"] & StateStore & Pick<Committer, "commit">;
  readonly formatVersion: 2 | 3;
  readonly signal: AbortSignal;
}

/** What one commit did to the columns and rows of one table. */
export interface TableForecast {
  /** The source's name for it. */
  readonly name: string;
  /** As `_lake.schema_changes` has them. */
  readonly changes: readonly SchemaChange[];
  readonly verdicts: readonly Verdict[];
  /** Undefined if the changes left the lake's table as it was. */
  readonly table: StoredTable | undefined;
  /** Those that reach the lake, under each name that they have on the way. */
  readonly columns: readonly MappedColumn[];
}

export interface Forecast {
  /** Renamed and dropped tables. */
  readonly tableChanges: readonly SchemaChange[];
  readonly tables: readonly TableForecast[];
  /** By the source's former name for it, the name that a table had in the lake, if none has that name now. */
  readonly lostNames: ReadonlyMap<string, string>;
  readonly stopped: readonly Problem[];
  /** What the status would say that it did not before, and what could not be judged. */
  readonly warnings: readonly string[];
}

type Replayed = Omit<TableForecast, "verdicts" | "table"> & { readonly update: TableChange | undefined };

interface Advanced {
  readonly record: TableRecord;
  readonly replayed: Replayed;
}

/** A real mirror may have bound a name before its table or column was renamed, and a migration may yet bring it. */
function unseenBindings({ tables }: MirrorConfig): NameBinding[] {
  return tables.flatMap((rule) => [
    ...(rule.from.includes("*") ? [] : [{ from: rule.from, oid: UNSEEN }]),
    ...namedColumns(rule).map((column) => ({ from: rule.from, oid: UNSEEN, column })),
  ]);
}

function unseenWarnings({ tables }: MirrorConfig, bindings: readonly NameBinding[]): string[] {
  const isSeen = (name: NameBinding): boolean =>
    bindings.some(({ from, column, oid }) => from === name.from && column === name.column && oid !== UNSEEN);
  return bindings
    .filter((binding) => !isSeen(binding))
    .map(({ from, column }) => {
      const place = tables.find((rule) => rule.from === from)?.place;
      const missing = column === undefined ? `there is no table ${from}` : `${from} has no column ${column}`;
      return `${place}: ${missing}, so that was passed over. If it has been renamed, write its present name.`;
    });
}

/** A table that takes the name of a renamed one is another table in the lake, so the catalog has no verdict on its columns. */
function twinWarnings(before: ReadonlyMap<number, TableRecord>, after: ReadonlyMap<number, TableRecord>): string[] {
  const byName = new Map([...after.values()].map((record) => [sourceName(record.name), record]));
  return [...before.values()].flatMap(({ oid, name, shape, options }) => {
    const twin = byName.get(sourceName(name));
    if (!twin || twin.oid === oid || !after.has(oid)) return [];
    const kept = mappedColumns(twin.shape, twin.options);
    const lost = mappedColumns(shape, options)
      .filter(
        ({ source, lakeType }) =>
          !kept.some((each) => each.source.name === source.name && holds(each.lakeType, lakeType)),
      )
      .map(({ source }) => source.name);
    const warning = `${sourceName(name)} becomes another table, in which ${lost.join(", ")} would be gone or of another type. That may break its readers.`;
    return lost.length > 0 ? warning : [];
  });
}

/**
 * A mirror of tables that have no rows. It takes the steps of a session, each by the session's own code, but needs no
 * slot, spool, thread or file for them.
 */
export class DryRun {
  private readonly terms: MirrorTerms;
  private readonly records = new Map<number, TableRecord>();
  /** Without rows, a replay writes nothing and asks nothing. */
  private readonly io = new TableIO({ storage: openStorage({ folders: [] }), cacheDir: "" });
  /** The first copies of the tables that were there at the start. Few of them are ever needed. */
  private readonly deferred = new Map<number, () => Promise<Advanced>>();
  private hasStarted = false;
  private known: SourceRecord;
  private readonly forecast = { tableChanges: [] as SchemaChange[], tables: [] as TableForecast[] };

  private constructor(
    config: MirrorConfig,
    private readonly source: DryRunSource,
    private readonly context: DryRunContext,
  ) {
    const [{ catalog, formatVersion }, slot] = [context, source.publication];
    const state = new MirrorState(catalog, config.name);
    this.terms = { config, catalog, formatVersion, slot, state, rejectsLocation: "" };
    const blank = { slot, identity: "", ready: true, timeline: 0, configStamp: "" };
    this.known = { ...blank, bindings: unseenBindings(config), newestOid: Number.POSITIVE_INFINITY };
  }

  /** Mirrors the source as it is now. Throws for a mistake in the config. */
  static async start(config: MirrorConfig, source: DryRunSource, context: DryRunContext): Promise<DryRun> {
    const run = new DryRun(config, source, context);
    const choice = await chooseTables(source.db, config, run.known, run.records);
    run.known = { ...run.known, newestOid: [...choice.existing].reduce((a, b) => Math.max(a, b), 0) };
    await run.catchUp([], choice);
    run.hasStarted = true;
    return run;
  }

  /** Meets all that has happened to the source since, at once. The stream has the trigger's notices, if there is one. */
  async follow(stream: readonly StreamEntry[]): Promise<Forecast> {
    const { config, catalog, slot } = this.terms;
    const [before, warned] = [new Map(this.records), new Set(this.warnings())];
    const choice = await chooseTables(this.source.db, config, this.known, this.records, false);
    await this.catchUp(stream, choice);

    const lostNames = new Map<string, string>();
    for (const { name, state } of [...before.values()].filter(({ oid }) => !this.deferred.has(oid))) {
      if (state.placement.kind === "placed" && !(await catalog.findTable(lakeName(state.placement.name))))
        lostNames.set(sourceName(name), sourceName(state.placement.name));
    }
    const stopped: Problem[] = [];
    const warnings = [
      ...this.warnings().filter((each) => !warned.has(each)),
      ...unseenWarnings(config, choice.bindings),
      ...twinWarnings(before, this.records),
    ];
    for (const { oid, name, state } of this.records.values()) {
      const [problem, old, shape] = [problemIn(state), before.get(oid), choice.tables.get(oid)?.shape];
      if (!problem) continue;
      const wasStopped = old && shape && problemIn(old.state) && isUnaltered(old.shape, shape, slot);
      if (wasStopped) warnings.push(`${sourceName(name)} is stopped, with or without the migration. ${problem.cause}`);
      else stopped.push({ ...problem, table: sourceName(name) });
    }
    return { ...this.forecast, lostNames, stopped, warnings };
  }

  private warnings(): string[] {
    return [...(this.known.warnings ?? []), ...[...this.records.values()].filter(isPlaced).flatMap(tableWarnings)];
  }

  private async catchUp(stream: readonly StreamEntry[], choice: Choice): Promise<void> {
    const { terms, records } = this;
    const leaves = [...records].map(([oid, { shape }]) => [oid, shape.leaves.map((leaf) => leaf.oid)] as const);
    const batch = new PendingCommit(records, undefined);
    for (const [oid, entries] of (await route(stream, new Map(leaves))).entries) {
      const record = records.get(oid);
      if (record) takeNote(terms, batch, record, entries);
    }
    judge(terms, batch, { ...choice, refreshing: new Set(), requests: [] }, this.known, () => false);
    await this.makeDeferred(batch);
    await placeTables(terms, batch, () => true);
    await this.commit(batch, await this.stream(batch));

    // A copy that goes in can free a name that another table waits for.
    for (;;) {
      const commit = new PendingCommit(records, undefined);
      await placeTables(terms, commit, () => false);
      const copied = await this.refreshAll(commit, batch.entries, choice.snapshot);
      await this.commit(commit, copied);
      if (commit.changed.size === 0) return;
    }
  }

  /** Makes the lake tables that the batch changes, or whose names it wants for others. */
  private async makeDeferred({ changed, entries }: PendingCommit): Promise<void> {
    const wanted = new Set([...changed.values()].flatMap((record) => (record ? sourceName(destination(record)) : [])));
    const tables: TableChange[] = [];
    for (const [oid, record] of this.records) {
      if (!changed.has(oid) && !entries.has(oid) && !wanted.has(sourceName(destination(record)))) continue;
      const update = (await this.deferred.get(oid)?.())?.replayed.update;
      if (update) tables.push(update);
      this.deferred.delete(oid);
    }
    await this.context.catalog.commit({ author: "mirror", tables });
  }

  private async stream(commit: PendingCommit): Promise<Replayed[]> {
    const replayed: Replayed[] = [];
    for (const record of [...commit.departed.values(), ...commit.all()]) {
      const entries = commit.entries.get(record.oid);
      if (!entries || record.state.kind !== "streaming") continue;
      const result = await this.replay(record, { entries });
      const isMirrored = !commit.departed.has(record.oid);
      if ("obstacle" in result) {
        if (isMirrored) commit.apply(record, { kind: "needs-refresh", need: result.obstacle });
        continue;
      }
      replayed.push(result.replayed);
      if (isMirrored) commit.set(result.record);
    }
    for (const record of [...commit.departed.values()].filter(isPlaced)) {
      const update = { name: lakeName(destination(record)), uuid: record.uuid, requirements: [], updates: [] };
      replayed.push({ name: sourceName(record.name), changes: [], columns: [], update: { ...update, binding: null } });
      commit.state.push(this.terms.state.change(`former/${record.uuid}`, {}));
    }
    return replayed;
  }

  private async refreshAll(
    commit: PendingCommit,
    spools: ReadonlyMap<number, readonly Entry[]>,
    snapshot: SourceSnapshot,
  ): Promise<Replayed[]> {
    const due = commit.all().filter(({ state }) => runningRefresh(state));
    const published = await this.source.publish(
      due.map(({ shape, options }) => ({ shape, wholeRows: wantsWholeRows(shape, options) })),
    );
    const replayed: Replayed[] = [];
    for (const record of due) {
      const [refresh, shape] = [runningRefresh(record.state), published.get(record.oid)];
      if (!refresh || !shape) continue;
      const stop = (problem: Problem, known = record): void =>
        void commit.apply(known, { kind: "failed", reason: refresh.reason, problem });
      if ("cause" in shape) {
        stop(shape);
        continue;
      }
      try {
        checkMirrorable(shape, record.options);
        if (record.options.where) await checkFilter(this.source.db, record.options.where, shape);
        const read = scrubbed(shape, record.options, this.terms.config.maskKey);
        const copy = (): Promise<Advanced> =>
          this.refresh(record, refresh, read, spools.get(record.oid) ?? [], snapshot);
        const result = this.hasStarted ? await copy() : undefined;
        if (result) replayed.push(result.replayed);
        else this.deferred.set(record.oid, copy);
        const swapped = { kind: "swapped", name: destination(record), whole: true } as const;
        commit.apply(result?.record ?? { ...record, shape: read }, swapped);
      } catch (error) {
        if (!isLakeError(error, "failed")) throw error;
        stop(problemOf(error), { ...record, shape });
      }
    }
    return replayed;
  }

  /** Copies more and more of the table, until the copy covers all that its spool needs. */
  private async refresh(
    record: TableRecord,
    refresh: Refresh,
    shape: Shape,
    entries: readonly Entry[],
    snapshot: SourceSnapshot,
  ): Promise<Advanced> {
    const { terms } = this;
    const table = await terms.catalog.findTableById(record.uuid);
    const read = { shape, first: !isPlaced(record) };
    const { plan, retypes } = planFields(
      draftOf(record, table),
      targetOf(terms, record, table),
      read,
      shapesIn(entries),
    );
    const predecessor = await this.predecessor(refresh);
    const taken = { ...read, ...plan, predecessor, snapshot, takenAtMs: Date.now(), files: [], values: EMPTY_REPORT };
    let need: Need = refresh;
    if (retypes) need = unite(need, { leaves: "all", reason: "a column needs another field in the lake" });
    for (;;) {
      const result = await this.replay(record, { entries, copy: { ...need, ...taken }, doubtful: refresh.doubtful });
      if (!("obstacle" in result)) return result;
      const more = unite(need, result.obstacle);
      invariant(String(more.leaves) !== String(need.leaves), "an obstacle asks for more than the copy has");
      need = more;
    }
  }

  private async predecessor({ inherits }: Need): Promise<Predecessor | undefined> {
    const table = inherits ? await this.terms.catalog.findTableById(inherits) : undefined;
    const binding = table?.model.mirror ?? table?.model.formerMirror;
    return table && binding && { metadata: table.metadata, schema: lakeSchemaOf(table), binding };
  }

  private async replay(
    record: TableRecord,
    input: Pick<ReplayInput, "entries" | "copy" | "doubtful">,
  ): Promise<{ obstacle: Need } | Advanced> {
    const { terms } = this;
    const table = await terms.catalog.findTableById(record.uuid);
    const whole = { ...input, target: targetOf(terms, record, table), draft: draftOf(record, table), commitAt: "0/0" };
    const result = await replay(new ConnectionPool(terms.config.source), this.io, whole, this.context.signal);
    if ("obstacle" in result) return result;
    const [{ shape, changes, warnings }, { updates }] = [result.draft, result];
    const shapes = [...input.entries.flatMap((entry) => (entry.kind === "shape" ? entry.shape : [])), shape];
    const columns = shapes.flatMap((each) => mappedColumns(each, record.options));
    const update = updates && { ...updates, name: lakeName(destination(record)), uuid: record.uuid };
    return { record: { ...record, shape, warnings }, replayed: { name: whole.target.name, changes, columns, update } };
  }

  private async commit(commit: PendingCommit, replayed: readonly Replayed[]): Promise<void> {
    const tables = replayed.flatMap(({ update }) => update ?? []);
    const { renames, state } = commit;
    const drops = commit.drops.filter((uuid) => !commit.all().some((record) => record.uuid === uuid));
    const result = await this.context.catalog.commit({ author: "mirror", tables, renames, drops, state });
    for (const [oid, record] of commit.changed) {
      if (record) this.records.set(oid, record);
      else this.records.delete(oid);
    }
    this.known = commit.source ?? this.known;
    this.forecast.tableChanges.push(...commit.changes);
    for (const { update, ...rest } of replayed) {
      const at = update ? tables.indexOf(update) : -1;
      this.forecast.tables.push({ ...rest, table: result.tables[at], verdicts: result.reports[at]?.verdicts ?? [] });
    }
  }
}
