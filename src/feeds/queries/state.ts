import { LakeError } from "../../base/index.js";
import type { Catalog, StateChange, TableName } from "../../catalog/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import type { ColumnExtent } from "./result-shape.js";
import type { Mark } from "./watermark.js";

export const RECORD_VERSION = 2;

/** What the last refresh left. It commits with that refresh's rows. */
export interface QueryRecord {
  readonly version: number;
  readonly uuid: string;
  /** As the config had it. The table may have been renamed since. */
  readonly to: TableName;
  /** A digest of all that decides the rows: when it changes, they are read again. Absent after a teardown. */
  readonly definition?: string | undefined;
  /** When the refresh started to read. */
  readonly asOfMs: number;
  /** The table lacks no change from before this time. Absent where that is unknown. */
  readonly completeAtMs?: number | undefined;
  /** The longest that a refresh usually goes without progress. */
  readonly silenceMs?: number | undefined;
  readonly marks: readonly Mark[];
  /** Of the last whole result, so that an equal one is not written again. */
  readonly checksum?: string | undefined;
  readonly extents?: readonly ColumnExtent[] | undefined;
  readonly tallies: readonly ColumnTally[];
}

/** A mirror of tables has a row of this name with these fields too, so that pausing works alike for both. */
export interface Health {
  /** It stays until a refresh commits. */
  readonly error?: string | undefined;
  readonly failedAtMs?: number | undefined;
  readonly pausedSinceMs?: number | undefined;
  readonly isCopying?: boolean | undefined;
}

/** A row by which a command asks for a refresh. The refresh that starts next removes it in its commit. */
export interface Ask {
  readonly resync: boolean;
}

interface Rows {
  readonly query: QueryRecord;
  readonly health: Health;
  /** Past it, the mirror hangs. */
  readonly deadline: { readonly atMs: number };
  readonly paused: { readonly sinceMs: number };
  readonly [ask: `ask/${string}`]: Ask;
}

/** One query mirror's rows in the catalog. */
export class QueryState {
  readonly leaseName: string;
  private readonly catalog: Catalog;
  private readonly mirror: string;

  constructor(catalog: Catalog, mirror: string) {
    this.catalog = catalog;
    this.mirror = mirror;
    this.leaseName = `mirror/${encodeURIComponent(mirror)}`;
  }

  /** With `undefined`, the row is deleted. */
  change<Key extends keyof Rows>(key: Key, value: Rows[Key] | undefined): StateChange {
    return { key: `${this.leaseName}/${key}`, value: value && JSON.stringify(value) };
  }

  async write<Key extends keyof Rows>(key: Key, value: Rows[Key] | undefined): Promise<void> {
    await this.catalog.commit({ author: "mirror", state: [this.change(key, value)] });
  }

  async read<Key extends keyof Rows>(key: Key): Promise<Rows[Key] | undefined> {
    const text = await this.catalog.readState(`${this.leaseName}/${key}`);
    return text === undefined ? undefined : JSON.parse(text);
  }

  async updateHealth(changes: Health): Promise<void> {
    await this.write("health", { ...(await this.read("health")), ...changes });
  }

  async record(): Promise<QueryRecord | undefined> {
    const record = await this.read("query");
    if (!record || record.version <= RECORD_VERSION) return record;
    throw new LakeError("failed", `The mirror ${this.mirror} was last run by a newer Lake.`, { fix: "Upgrade Lake." });
  }

  async asks(): Promise<(Ask & { readonly removal: StateChange })[]> {
    const rows = await this.catalog.listState(`${this.leaseName}/ask/`);
    return rows.map(({ key, value }) => ({ ...(JSON.parse(value) as Ask), removal: { key, value: undefined } }));
  }

  async isRunning(): Promise<boolean> {
    return (await this.catalog.leaseHolder(this.leaseName)) !== undefined;
  }

  /** Whether a mirror of tables had this name, and still has a slot that nothing else would ever remove. */
  async hasSlot(): Promise<boolean> {
    return (await this.catalog.readState(`${this.leaseName}/source`)) !== undefined;
  }
}
