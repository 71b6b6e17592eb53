import { isLakeError, LakeError } from "../../base/index.js";
import { joinLocation, type Storage } from "../../storage/index.js";
import { NotOwnerError, type Owner, type Place, readOwner } from "../model/owner.js";
import type { Database } from "../store/database.js";
import { readHead } from "../store/journal.js";
import { hasNamespaces } from "../store/namespaces.js";
import { storedOwner, storeOwner } from "../store/owner.js";
import { isVacated } from "../store/place.js";
import { CATALOG_FOLDER } from "./journal-files.js";
import { JsonFile } from "./json-file.js";

const OWNER_FILE = new JsonFile<Owner>(1, readOwner);
/** Within the warehouse: Lake's own folder, or a metadata file in a folder that Lake named. */
const LAKES_FILE = /^\/(_lake_catalog\/(journal\/|names\.json)|[^/]+-[0-9a-f]{12}\/metadata\/[^/]+\.metadata\.json$)/;
const MOST_MARKS = 12;

function isSamePlace(a: Place, b: Place): boolean {
  return a.marks.some((mark) => b.marks.includes(mark));
}

/** Whether the catalog that was there is known to be there no longer, unless it is the one here. */
function hasLeft(there: Place, here: Place): boolean {
  return isSamePlace(there, here) || isVacated(there);
}

/**
 * A warehouse has one catalog. A second would read the first one's slots, and delete its files as unused. So a file in
 * the warehouse names the owner, by a token that the catalog holds too, and by its place, which tells it from a copy.
 */
export class Ownership {
  private readonly url: string;
  /** The marks that this process last wrote. Once is enough, should others crowd them out. */
  private written: string | undefined;

  constructor(
    private readonly database: Database,
    private readonly storage: Storage,
    private readonly warehouse: string,
  ) {
    this.url = joinLocation(warehouse, CATALOG_FOLDER, "owner.json");
  }

  /** Throws "refused" unless the warehouse is this catalog's, or free. It writes nothing. */
  async check(): Promise<void> {
    await this.compare();
  }

  /** The same, and a free warehouse becomes this catalog's. */
  async claim(): Promise<void> {
    const { mine, theirs, isInWarehouse } = await this.compare();
    const earlier = theirs && isSamePlace(theirs, mine) ? theirs.marks : [];
    const isKnown = mine.marks.every((mark) => earlier.includes(mark)) || this.written === mine.marks.join();
    if (isInWarehouse && isKnown) return;
    await this.store({ ...mine, marks: [...new Set([...mine.marks, ...earlier])].slice(0, MOST_MARKS) });
    this.written = mine.marks.join();
  }

  /** For a catalog that has moved where Lake cannot follow. The one at the old place is refused from then on. */
  async takeOver(): Promise<void> {
    const [mine, theirs] = [await this.mine(), await this.theirs()];
    if (theirs && theirs.token !== mine.token) await this.check();
    await this.store({ ...mine, sinceMs: Date.now() });
  }

  /**
   * Throws "refused" unless the owner is known to be lost. Where the warehouse is lost too, a backup says who that was.
   */
  async checkOwnerLost(inBackup: Owner | undefined): Promise<void> {
    const [mine, theirs] = [await this.mine(), (await this.theirs()) ?? inBackup];
    if (!theirs || hasLeft(theirs, mine)) return;
    throw new NotOwnerError(
      `The lake belongs to the catalog ${theirs.label}, which may still be in use.`,
      "To test a backup, run `lake restore --check`. If that catalog is lost or retired, add --take-over: any process that still uses it is then refused.",
    );
  }

  /** Shuts out every catalog, this one too until it stores the owner that is returned. */
  async seize(): Promise<Owner> {
    const owner = { ...(await this.mine()), token: crypto.randomUUID(), sinceMs: Date.now() };
    await OWNER_FILE.write(this.storage, this.url, owner);
    return owner;
  }

  mine(): Promise<Owner> {
    return this.database.run(async (sql) => {
      const { token, since_ms: sinceMs } = await readHead(sql);
      return { token, sinceMs, ...(await this.database.engine.place(sql)) };
    });
  }

  private theirs(): Promise<Owner | undefined> {
    return OWNER_FILE.read(this.storage, this.url).catch((cause: unknown) => {
      if (!isLakeError(cause, "invalid")) throw cause;
      throw new LakeError("failed", cause.message, { fix: "Delete it. The next catalog to commit writes it again." });
    });
  }

  private async store(owner: Owner): Promise<void> {
    await OWNER_FILE.write(this.storage, this.url, owner);
    await this.database.run((sql) => storeOwner(sql, owner));
  }

  private async compare(): Promise<{ mine: Owner; theirs: Owner | undefined; isInWarehouse: boolean }> {
    const [mine, inWarehouse] = await Promise.all([this.mine(), this.theirs()]);
    const theirs = inWarehouse ?? (await this.database.run(storedOwner));
    const compared = { mine, theirs, isInWarehouse: inWarehouse !== undefined };
    const isEmpty = async (): Promise<boolean> => !(await this.database.run(hasNamespaces));
    if (!inWarehouse && (await isEmpty()) && (await this.holdsUnclaimedLake())) throw this.lostCatalog(mine, undefined);
    if (!theirs) return compared;
    if (theirs.token === mine.token) {
      if (hasLeft(theirs, mine)) return compared;
      const message = `The catalog ${mine.label} is a copy of ${theirs.label}, which the lake belongs to.`;
      throw new NotOwnerError(
        message,
        "Set `catalog` in lake.yaml to the original. If the catalog has moved here for good, run `lake take-over`.",
      );
    }
    if (await isEmpty()) throw this.lostCatalog(mine, theirs);
    const message = `The warehouse ${this.warehouse} belongs to another catalog, ${theirs.label}.`;
    throw new NotOwnerError(
      message,
      "Stop this process, and start it with that catalog. `lake restore` or `lake rebuild` may have replaced this one.",
    );
  }

  private lostCatalog(mine: Owner, theirs: Owner | undefined): LakeError {
    const message = `The catalog ${mine.label} is empty, but the warehouse ${this.warehouse} holds a lake.`;
    const recover = "`lake rebuild` to get it back from the warehouse, or `lake restore` from a backup";
    const fix =
      !theirs || hasLeft(theirs, mine)
        ? `If its catalog is lost, run ${recover}. For a new lake, choose another warehouse.`
        : `Its catalog is ${theirs.label}: check \`catalog\` in lake.yaml. If that is lost, run ${recover}, with --take-over.`;
    return new NotOwnerError(message, fix);
  }

  /** Release 0.1 named no owner. */
  private async holdsUnclaimedLake(): Promise<boolean> {
    // Another process of this catalog may have begun since the owner was read.
    for await (const { url } of this.storage.list(this.warehouse))
      if (LAKES_FILE.test(url.slice(this.warehouse.length))) return (await this.theirs()) === undefined;
    return false;
  }
}
