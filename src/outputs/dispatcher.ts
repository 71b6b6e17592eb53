import { displayName, type StoredTable, type TableName } from "../catalog/index.js";
import { currentSchema } from "../format/index.js";
import type { OutputConfig, OutputsContext } from "./config.js";
import { passed, snapshotOf } from "./history.js";
import type { Progress } from "./progress.js";
import type { Sink } from "./sink.js";
import { freshCursor } from "./starting-point.js";
import type { Cursor, ParkedRow } from "./state.js";
import { earliest, nextStep, type Step, type Turn } from "./step.js";
import { tableFilter } from "./table-filter.js";

/** After this long a round looks at the catalog again, so that it does not go on sending what has been purged since. */
const ROUND_MS = 3000;
const AUDIT_EVERY_MS = 10_000;
const RESEND_EVERY_MS = 60_000;
const GAPS_REMEMBERED = 20;

interface Parts extends Pick<OutputsContext, "catalog" | "log" | "withheld"> {
  readonly progress: Progress;
  readonly sink: Sink;
  readonly signal: AbortSignal;
  /** Called whenever the receiver has taken a page. */
  onDelivery(): void;
}

/** Takes one output's cursors through the lake's commits, one request at a time. */
export class Dispatcher {
  /** The metadata file of each table for which nothing is left to do. */
  private readonly settled = new Map<string, string>();
  private readonly isChosen: (table: TableName) => boolean;
  private auditedMs = 0;
  /** When each parked row was last sent again. One from an earlier run is due at once. */
  private readonly resentMs = new WeakMap<ParkedRow, number>();
  private readonly startedMs = Date.now();

  constructor(
    config: OutputConfig,
    private readonly parts: Parts,
  ) {
    this.isChosen = tableFilter(config.tables);
  }

  /** Delivers what the lake had at one moment. "more" means that it ran out of time first. */
  async round(): Promise<"idle" | "done" | "more"> {
    const { progress, signal } = this.parts;
    await this.announce();
    await this.audit();
    const turns = await this.pendingTurns();
    const outcome = turns.size > 0 ? "done" : "idle";
    for (const endMs = Date.now() + ROUND_MS; turns.size > 0 && Date.now() < endMs; ) {
      signal.throwIfAborted();
      const turn = earliest([...turns.values()])!;
      await this.take(turn);
      this.plan(turn, turns);
    }
    await progress.save();
    return turns.size > 0 ? "more" : outcome;
  }

  private async announce(): Promise<void> {
    const { progress, sink } = this.parts;
    for (const notice of progress.record.notices) {
      await progress.save();
      await sink.announce?.(notice);
      progress.note({ notices: progress.record.notices.slice(1) });
    }
  }

  private async audit(): Promise<void> {
    const { progress, sink } = this.parts;
    if (!sink.audit || Date.now() < this.auditedMs + AUDIT_EVERY_MS) return;
    for (const [uuid, cursor] of await sink.audit(progress.cursors)) {
      progress.set(uuid, cursor);
      this.settled.delete(uuid);
    }
    this.auditedMs = Date.now();
  }

  /** All tables are read as of one listing. Read one by one, a later commit could overtake an earlier. */
  private async pendingTurns(): Promise<Map<string, Turn>> {
    const { catalog, progress, sink } = this.parts;
    const entries = await catalog.allTables();
    const listed = new Set(entries.map(({ uuid }) => uuid));
    for (const [uuid, cursor] of progress.cursors) {
      if (listed.has(uuid)) continue;
      await progress.save();
      await sink.drop(uuid, cursor);
      progress.set(uuid, undefined);
      this.settled.delete(uuid);
    }
    const turns = new Map<string, Turn>();
    const withheldOf = this.parts.withheld();
    for (const entry of entries) {
      if (!progress.cursors.has(entry.uuid) && this.isChosen(entry.name)) progress.set(entry.uuid, freshCursor(entry));
      const cursor = progress.cursors.get(entry.uuid);
      if (!cursor || (this.settled.get(entry.uuid) === stateOf(entry) && !this.dueRow(cursor))) continue;
      const table = await catalog.loadEntry(entry);
      const withheld = await withheldOf(table);
      // Until its mirror has dropped or masked such a column, the receiver could not be told why the values are missing.
      if (!currentSchema(table.metadata).fields.some(({ id }) => withheld.includes(id)))
        this.plan({ table, withheld }, turns);
    }
    return turns;
  }

  private plan({ table, withheld }: Omit<Turn, "step">, turns: Map<string, Turn>): void {
    const { progress, sink } = this.parts;
    const cursor = progress.cursors.get(table.uuid)!;
    const row = this.dueRow(cursor);
    const step: Step | undefined =
      nextStep(table, cursor, sink.followsMoves(cursor)) ??
      (row && { kind: "resend", row, snapshot: snapshotOf(table.metadata, cursor.snapshotId) });
    if (step) turns.set(table.uuid, { table, step, withheld });
    else {
      turns.delete(table.uuid);
      this.settled.set(table.uuid, stateOf(table));
    }
  }

  private dueRow({ parked }: Cursor): ParkedRow | undefined {
    const triedMs = (row: ParkedRow): number =>
      this.resentMs.get(row) ?? (row.sinceMs < this.startedMs ? 0 : row.sinceMs);
    return parked?.find((row) => Date.now() >= triedMs(row) + RESEND_EVERY_MS);
  }

  private async take({ table, step, withheld }: Turn): Promise<void> {
    const { progress, sink, log } = this.parts;
    const cursor = progress.cursors.get(table.uuid)!;
    if (step.kind === "pass") return progress.set(table.uuid, { ...cursor, ...passed(step.snapshot, cursor.version) });
    if (step.kind !== "begin") await progress.save();
    progress.set(table.uuid, await sink.take({ table, step, cursor, withheld }));
    if (step.kind === "resend") this.resentMs.set(step.row, Date.now());
    if (step.kind === "page") this.parts.onDelivery();
    if (step.kind !== "gap") return;
    const name = displayName(table.name);
    log.warn({ table: name }, `Changes to ${name} expired or were purged before they could be delivered.`);
    progress.note({ gaps: [...progress.record.gaps, { atMs: Date.now(), table: name }].slice(-GAPS_REMEMBERED) });
  }
}

/** A rename writes no new metadata file. */
function stateOf({ name, metadataLocation }: Pick<StoredTable, "name" | "metadataLocation">): string {
  return JSON.stringify([name, metadataLocation]);
}
