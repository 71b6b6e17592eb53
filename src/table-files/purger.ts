import { explain, LakeError, mapConcurrently } from "../base/index.js";
import { displayName, type StoredTable, type TableFinder, type TableLocations } from "../catalog/index.js";
import { type TableReader, tableReader } from "../reader/index.js";
import { confine, type Storage } from "../storage/index.js";
import { removeEmptyFolders } from "./disk-folders.js";
import { Imports } from "./imports.js";
import { canonical, forbidsCleanUp, hasOwnFolder } from "./ownership.js";
import { visitFiles } from "./reached-files.js";

const DELETES_AT_ONCE = 32;
const CACHE_BYTES = 8 * 1024 * 1024;

/** The files in the table's folder that are the table's, by their canonical spelling. */
async function ownFiles(io: TableReader, table: StoredTable): Promise<Map<string, string>> {
  const listed = new Map<string, string>();
  for await (const { url } of io.storage.list(table.metadata.location)) listed.set(canonical(url), url);
  if (hasOwnFolder(table)) return listed;
  const reached = new Map<string, string>();
  await visitFiles(io, table, (url) => {
    const key = canonical(url);
    if (listed.has(key)) reached.set(key, listed.get(key)!);
  });
  return reached;
}

/**
 * Deletes the files of tables that were just dropped. Only what a listing of the table's own folder shows can go, so no
 * path that a client wrote into metadata is ever deleted as such.
 */
export class Purger {
  readonly #catalog: TableLocations;
  readonly #storage: Storage;
  readonly #imports: Imports;

  constructor(catalog: TableFinder & TableLocations, storage: Storage) {
    this.#catalog = catalog;
    this.#storage = confine(storage, catalog.allowedFolders);
    this.#imports = new Imports(catalog);
  }

  /** Gives the number of files deleted. */
  async purge(table: StoredTable): Promise<number> {
    const [catalog, storage] = [this.#catalog, this.#storage];
    const name = displayName(table.name);
    const { location } = table.metadata;
    if (forbidsCleanUp(table)) return 0;
    try {
      catalog.checkLocation(location);
      const io = tableReader(storage, CACHE_BYTES);
      const own = await ownFiles(io, table);
      const { isRead, isInWritePath } = await this.#imports.claims(io);
      const files = [...own.values()].filter((url) => !isRead(url) && !isInWritePath(url));
      await mapConcurrently(files, DELETES_AT_ONCE, (url) => storage.delete(url));
      if (hasOwnFolder(table)) await removeEmptyFolders(location);
      return files.length;
    } catch (error) {
      throw new LakeError("failed", `${name} is dropped, but its files are not all deleted: ${explain(error)}`, {
        fix: `Remove what is left of them from ${location}.`,
        cause: error,
      });
    }
  }
}
