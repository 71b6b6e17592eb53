import { explain, type Log, mapConcurrently } from "../../base/index.js";
import { READS_AT_ONCE } from "../../reader/index.js";
import { joinLocation, type Storage } from "../../storage/index.js";
import type { Commit } from "../model/commit.js";
import type { Durability } from "../model/contents.js";
import { NotOwnerError } from "../model/owner.js";
import { exportContents } from "../store/contents.js";
import { Database, type Engine, type Sql } from "../store/database.js";
import { markSaved, readHead, readUnsaved, recordChanges, rowsOf, skipRevisions } from "../store/journal.js";
import { hasNamespaces } from "../store/namespaces.js";
import { listJournal, NAMES_FILE, writeJournalFile } from "./journal-files.js";
import type { Ownership } from "./ownership.js";

const SAVE_WITHIN_MS = 60_000;
const FILES_BETWEEN_CHECKPOINTS = 100;

export interface JournalOptions {
  readonly storage: Storage;
  readonly warehouse: string;
  readonly ownership: Ownership;
  readonly durabilityOf: (stateKey: string) => Durability;
  readonly log: Log;
}

/**
 * The catalog's database, with a journal in the warehouse of what the tables' own files do not say: names, drops and
 * lasting state. It is a transactional outbox. A transaction queues its changes in the database, and they are written to
 * the warehouse right after it, or by the next process. So the journal never has a change that did not happen.
 */
export class JournaledDatabase extends Database {
  private started: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    engine: Engine,
    private readonly options: JournalOptions,
  ) {
    super(engine);
  }

  /** Whether a rebuild may take the commit's metadata files only together with the rest of it, from the journal. */
  covers({ author, tables = [], renames = [], drops = [], views = [], state = [] }: Commit): boolean {
    // A rebuilt mirror copies its tables again, so it does not matter which of them its last commit reached.
    const isTransaction = author !== "mirror" && new Set(tables.map(({ uuid, name }) => uuid ?? name)).size > 1;
    const lasts = (key: string): boolean => ["at-once", "with-table"].includes(this.options.durabilityOf(key));
    return isTransaction || renames.length + drops.length + views.length > 0 || state.some(({ key }) => lasts(key));
  }

  /** Call it before writing to the warehouse, and after reading what the write builds on. */
  async beforeWrite(): Promise<void> {
    await this.claim();
    await this.save("if-due");
  }

  override async transaction<T>(scope: "names" | "rows", action: (sql: Sql) => Promise<T>): Promise<T> {
    if (scope === "names") await this.claim();
    let queued: "due" | "deferred" | undefined;
    try {
      return await super.transaction(scope, async (sql) => {
        const result = await action(sql);
        queued = await recordChanges(sql, this.options.durabilityOf);
        return result;
      });
    } finally {
      // Also where the outcome is unknown. If the transaction failed, nothing is queued.
      if (queued === "due") await this.flush();
      else if (queued) this.flushLater();
    }
  }

  /** Replaces the journal's files by one, unless that is all there is. Values that were overwritten are then gone. */
  async checkpoint(): Promise<void> {
    const { revision, checkpointed } = await this.run(readHead);
    if (revision === checkpointed && (checkpointed > 0 || !(await this.run(hasNamespaces)))) return;
    await this.claim();
    await this.writeCheckpoint();
  }

  /** Makes the journal say what the catalog holds, whatever it said until now. */
  async restart(): Promise<void> {
    const { storage, warehouse } = this.options;
    const last = (await listJournal(storage, warehouse)).at(-1);
    await super.transaction("rows", (sql) => skipRevisions(sql, last?.revision ?? 0));
    await this.writeCheckpoint();
    await storage.delete(joinLocation(warehouse, NAMES_FILE));
  }

  override async close(): Promise<void> {
    if (this.timer) await this.flush();
    clearTimeout(this.timer);
    await super.close();
  }

  /** Each time it claims the warehouse. Once it looks whether the journal is missing, or ahead of an older catalog. */
  async claim(): Promise<void> {
    const { ownership, storage, warehouse } = this.options;
    const look = async (): Promise<void> => {
      const files = await listJournal(storage, warehouse);
      const { revision, checkpointed } = await this.run(readHead);
      const isWhole = checkpointed > 0 && files.some(({ isCheckpoint }) => isCheckpoint);
      if (!isWhole || files.some((file) => file.revision > revision)) await this.restart();
    };
    await ownership.claim();
    this.started ??= look().catch((error: unknown) => {
      this.started = undefined;
      throw error;
    });
    await this.started;
  }

  private async save(when: "if-due" | "now"): Promise<void> {
    const unsaved = await this.run(readUnsaved);
    if (!unsaved || (when === "if-due" && !unsaved.isDue)) return;
    if (unsaved.part.after === 0 || unsaved.fileCount >= FILES_BETWEEN_CHECKPOINTS) return this.writeCheckpoint();
    await writeJournalFile(this.options.storage, this.options.warehouse, unsaved.part);
    await super.transaction("rows", (sql) => markSaved(sql, unsaved.part));
  }

  /** Never fails, as the commit is done. The next one to write a file does not go ahead without it. */
  private async flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    try {
      await this.claim();
      await this.save("now");
    } catch (error) {
      this.options.log.warn({}, `Could not write the catalog's journal to the warehouse yet. ${explain(error)}`);
      if (!(error instanceof NotOwnerError)) this.flushLater();
    }
  }

  private flushLater(): void {
    this.timer ??= setTimeout(() => void this.flush(), SAVE_WITHIN_MS).unref();
  }

  private async writeCheckpoint(): Promise<void> {
    const { storage, warehouse, durabilityOf } = this.options;
    const { revision, ...contents } = await this.run(exportContents);
    const state = contents.state.filter(({ key }) => durabilityOf(key) !== "never");
    const part = { after: 0, revision, rows: rowsOf({ ...contents, state }) };
    await writeJournalFile(storage, warehouse, part);
    await super.transaction("rows", (sql) => markSaved(sql, part));
    const outdated = (await listJournal(storage, warehouse)).filter(
      (file) => file.revision < revision || (file.revision === revision && !file.isCheckpoint),
    );
    await mapConcurrently(outdated, READS_AT_ONCE, ({ url }) => storage.delete(url));
  }
}
