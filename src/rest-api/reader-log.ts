import pLimit from "p-limit";
import { explain, isLakeError, LakeError, type Log, retry } from "../base/index.js";
import {
  type Catalog,
  NewerFormatError,
  type ResolvedTable,
  type StateChange,
  StateKind,
  suffixOf,
} from "../catalog/index.js";
import type { Reader } from "../console/index.js";
import { shape } from "../format/index.js";
import type { Call } from "./http/route.js";

const SAVE_AFTER_MS = 30_000;
const SWEEP_EVERY_MS = 24 * 3_600_000;
const MAX_UNSAVED_READERS = 10_000;
const MAX_TEXT_LENGTH = 120;
const LEASE = "readers";
export const READERS_PREFIX = "readers/";
const KEEP_MS = 90 * 24 * 3_600_000;
const MAX_READERS_OF_NAME = 20;
const MAX_READERS_OF_TABLE = 200;

export const OTHERS = { caller: "", client: "", address: "" } as const;

const { listOf, natural, number, object, text } = shape;
const readReader = object({
  suffix: text,
  caller: text,
  client: text,
  address: text,
  loads: natural,
  firstAtMs: number,
  lastAtMs: number,
});

export const READERS: StateKind<{ readonly readers: readonly Reader[] }> = new StateKind(
  1,
  object({ readers: listOf(readReader) }),
);

/**
 * Sums the entries of each reader, latest first. Those for whom there is no room are summed up as OTHERS and not
 * dropped, so that a crowd on one name never makes another look unread.
 */
export function mergeReaders(entries: readonly Reader[], nowMs: number): Reader[] {
  const merged = new Map<string, Reader>();
  const countBySuffix = new Map<string, number>();
  const keyOf = ({ suffix, caller, client, address }: Reader): string =>
    JSON.stringify([suffix, caller, client, address]);
  for (const entry of entries.toSorted((a, b) => b.lastAtMs - a.lastAtMs)) {
    if (nowMs - entry.lastAtMs > KEEP_MS) break;
    const count = countBySuffix.get(entry.suffix) ?? 0;
    const hasRoom = count < MAX_READERS_OF_NAME && merged.size < MAX_READERS_OF_TABLE;
    const reader = hasRoom || merged.has(keyOf(entry)) ? entry : { ...entry, ...OTHERS };
    const later = merged.get(keyOf(reader));
    // Refs come and go without end, while a table has only so many versions.
    if (!later && merged.size >= MAX_READERS_OF_TABLE && reader.suffix.startsWith("@")) continue;
    if (!later) countBySuffix.set(reader.suffix, count + 1);
    merged.set(
      keyOf(reader),
      later
        ? { ...later, loads: later.loads + reader.loads, firstAtMs: Math.min(later.firstAtMs, reader.firstAtMs) }
        : reader,
    );
  }
  return [...merged.values()];
}

type Tally = { -readonly [Key in keyof Reader]: Reader[Key] } & { readonly uuid: string };

/** Iceberg's Java client has its HTTP library's name as its user agent, and its own in another header. */
function clientOf({ headers }: Call): string {
  const version = String(headers["x-client-version"]);
  return version.startsWith("Apache Iceberg") ? version : (headers["user-agent"] ?? "");
}

const openLogs = new WeakMap<Catalog, ReaderLog>();

/** As `ReaderLog.readersOf`, whether or not this process serves the catalog. */
export function readersOf(catalog: Catalog, log: Log, uuid: string): Promise<Reader[]> {
  return (openLogs.get(catalog) ?? new ReaderLog(catalog, log)).readersOf(uuid);
}

/** Who loads which name of each table. A load only counts in memory, and the counts reach the catalog in batches. */
export class ReaderLog {
  #unsaved = new Map<string, Tally>();
  #timer: NodeJS.Timeout | undefined;
  #sweptAtMs = 0;
  /** While a batch is being saved, it is neither here nor surely in the catalog. */
  readonly #turns = pLimit(1);

  constructor(
    private readonly catalog: Catalog,
    private readonly log: Log,
  ) {
    openLogs.set(catalog, this);
  }

  note({ stored: { uuid }, projection }: ResolvedTable, call: Call): void {
    const nowMs = Date.now();
    this.#add({
      uuid,
      suffix: suffixOf(projection),
      caller: call.caller.name.slice(0, MAX_TEXT_LENGTH),
      client: clientOf(call).slice(0, MAX_TEXT_LENGTH),
      address: call.address,
      loads: 1,
      firstAtMs: nowMs,
      lastAtMs: nowMs,
    });
  }

  /** Latest first. Other servers' loads show once they have saved them. */
  readersOf(uuid: string): Promise<Reader[]> {
    return this.#turns(async () => {
      const saved = await this.#saved(uuid);
      return mergeReaders([...saved, ...(byTable(this.#unsaved.values()).get(uuid) ?? [])], Date.now());
    });
  }

  async close(): Promise<void> {
    await this.#save();
    clearTimeout(this.#timer);
  }

  async #saved(uuid: string): Promise<readonly Reader[]> {
    return (await READERS.read(this.catalog, READERS_PREFIX + uuid))?.readers ?? [];
  }

  #add(tally: Tally): void {
    const key = `${tally.uuid}${tally.suffix}\0${tally.caller}\0${tally.client}\0${tally.address}`;
    const known = this.#unsaved.get(key);
    if (known) {
      known.loads += tally.loads;
      known.firstAtMs = Math.min(known.firstAtMs, tally.firstAtMs);
      known.lastAtMs = Math.max(known.lastAtMs, tally.lastAtMs);
    } else if (this.#unsaved.size >= MAX_UNSAVED_READERS && tally.caller !== OTHERS.caller) {
      this.#add({ ...tally, ...OTHERS });
    } else {
      this.#unsaved.set(key, tally);
      this.#timer ??= setTimeout(() => this.#save(), SAVE_AFTER_MS).unref();
    }
  }

  /** Never rejects: what could not be saved waits for the next time. */
  #save(): Promise<void> {
    return this.#turns(async () => {
      const batch = [...this.#unsaved.values()];
      clearTimeout(this.#timer);
      [this.#unsaved, this.#timer] = [new Map(), undefined];
      if (batch.length === 0) return;
      try {
        await retry({ attempts: 5, when: (error) => isLakeError(error, "conflict") }, () => this.#store(batch));
      } catch (error) {
        this.log.warn({}, `Who reads which version could not be saved for now. ${explain(error)}`);
        for (const tally of batch) this.#add(tally);
      }
    });
  }

  /** The lease keeps servers that share the catalog from overwriting each other's counts. */
  async #store(batch: readonly Tally[]): Promise<void> {
    const { catalog } = this;
    const lease = await catalog.acquireLease(LEASE);
    if (!lease) throw new LakeError("conflict", "Another server is saving its own.");
    try {
      const state: StateChange[] = [];
      for (const [uuid, readers] of byTable(batch)) {
        const saved = await this.#saved(uuid).catch((error: unknown) => {
          if (!(error instanceof NewerFormatError)) throw error;
        });
        if (saved)
          state.push(
            READERS.change(READERS_PREFIX + uuid, { readers: mergeReaders([...saved, ...readers], Date.now()) }),
          );
      }
      await catalog.commit({ author: "client", state: [...state, ...(await this.#sweep())], lease });
    } finally {
      await lease.release();
    }
  }

  /** Deletes the rows of dropped tables, once a day. */
  async #sweep(): Promise<StateChange[]> {
    if (Date.now() - this.#sweptAtMs < SWEEP_EVERY_MS) return [];
    this.#sweptAtMs = Date.now();
    const rows = await this.catalog.listState(READERS_PREFIX);
    const needed = new Set((await this.catalog.allTables()).map(({ uuid }) => READERS_PREFIX + uuid));
    return rows.filter(({ key }) => !needed.has(key)).map(({ key }) => ({ key, value: undefined }));
  }
}

function byTable(tallies: Iterable<Tally>): Map<string, Reader[]> {
  const groups = new Map<string, Reader[]>();
  for (const { uuid, ...reader } of tallies) if (!groups.get(uuid)?.push(reader)) groups.set(uuid, [reader]);
  return groups;
}
