import { type Catalog, readTableName, type StateChange, StateKind } from "../../catalog/index.js";
import { shape } from "../../format/index.js";

const { boolean, listOf, natural, number, object, text } = shape;

const readRecord = object(
  {
    uuid: text,
    /** As the config had it. The table may have been renamed since. */
    to: readTableName,
    /** When the refresh started to read. */
    asOfMs: number,
    marks: listOf(object({ atMs: number, high: text })),
    tallies: listOf(object({ column: text, rounded: natural, clamped: natural, rejected: natural })),
  },
  {
    /** A digest of all that decides the rows: when it changes, they are read again. Absent after a teardown. */
    definition: text,
    /** The table lacks no change from before this time. Absent where that is unknown. */
    completeAtMs: number,
    /** The longest that a refresh usually goes without progress. */
    silenceMs: number,
    /** Of the last whole result, so that an equal one is not written again. */
    checksum: text,
    extents: listOf(
      object({ column: text, sourceType: text, integerDigits: number, fractionDigits: number, needsText: boolean }),
    ),
  },
);
/** What the last refresh left. It commits with that refresh's rows. */
export type QueryRecord = ReturnType<typeof readRecord>;

const readHealth = object(
  {},
  {
    /** It stays until a refresh commits. */
    error: text,
    failedAtMs: number,
    pausedSinceMs: number,
    isCopying: boolean,
  },
);
/** A mirror of tables has a row of this name with these fields too, so that pausing works alike for both. */
export type Health = ReturnType<typeof readHealth>;

/** A row by which a command asks for a refresh. The refresh that starts next removes it in its commit. */
export interface Ask {
  readonly resync: boolean;
}

const kinds = {
  query: new StateKind(2, readRecord),
  health: new StateKind(1, readHealth),
  /** Past it, the mirror hangs. */
  deadline: new StateKind(1, object({ atMs: number })),
  paused: new StateKind(1, object({ sinceMs: number })),
};
type Rows = { [Key in keyof typeof kinds]: ReturnType<(typeof kinds)[Key]["parse"]> };
const KINDS: { readonly [Key in keyof Rows]: StateKind<Rows[Key]> } = kinds;
const ASK = new StateKind<Ask>(1, object({ resync: boolean }));

/** One query mirror's rows in the catalog. */
export class QueryState {
  readonly leaseName: string;

  constructor(
    private readonly catalog: Catalog,
    mirror: string,
  ) {
    this.leaseName = `mirror/${encodeURIComponent(mirror)}`;
  }

  /** With `undefined`, the row is deleted. */
  change<Key extends keyof Rows>(key: Key, value: Rows[Key] | undefined): StateChange {
    return KINDS[key].change(`${this.leaseName}/${key}`, value);
  }

  async write<Key extends keyof Rows>(key: Key, value: Rows[Key] | undefined): Promise<void> {
    await this.catalog.commit({ author: "mirror", state: [this.change(key, value)] });
  }

  read<Key extends keyof Rows>(key: Key): Promise<Rows[Key] | undefined> {
    return KINDS[key].read(this.catalog, `${this.leaseName}/${key}`);
  }

  async updateHealth(changes: Health): Promise<void> {
    await this.write("health", { ...(await this.read("health")), ...changes });
  }

  record(): Promise<QueryRecord | undefined> {
    return this.read("query");
  }

  async writeAsk(id: string, ask: Ask | undefined): Promise<void> {
    await this.catalog.commit({ author: "mirror", state: [ASK.change(`${this.leaseName}/ask/${id}`, ask)] });
  }

  readAsk(id: string): Promise<Ask | undefined> {
    return ASK.read(this.catalog, `${this.leaseName}/ask/${id}`);
  }

  async asks(): Promise<(Ask & { readonly removal: StateChange })[]> {
    const rows = await this.catalog.listState(`${this.leaseName}/ask/`);
    return rows.map(({ key, value }) => ({ ...ASK.parse({ key, value }), removal: ASK.change(key, undefined) }));
  }

  async isRunning(): Promise<boolean> {
    return (await this.catalog.leaseHolder(this.leaseName)) !== undefined;
  }

  /** Whether a mirror of tables had this name, and still has a slot that nothing else would ever remove. */
  async hasSlot(): Promise<boolean> {
    return (await this.catalog.readState(`${this.leaseName}/source`)) !== undefined;
  }
}
