import {
  applyViewUpdates,
  checkViewRequirements,
  parseViewMetadata,
  sameJson,
  stringifyJson,
  type ViewMetadata,
  type ViewRequirement,
  type ViewUpdate,
  withoutTrailingSlash,
} from "../format/index.js";
import { untilCurrent } from "./gate.js";
import { readMetadataJson } from "./metadata-files.js";
import type { Page, PageRequest, StoredView } from "./model/catalog.js";
import type { Author, ViewDefinition } from "./model/commit.js";
import { fileNumber, numberedFile } from "./model/file-names.js";
import { checkName, displayName, MissingError, type Namespace, nameKey, type TableName } from "./model/names.js";
import type { Parts } from "./parts.js";
import { guardNamespace } from "./rules/guards.js";
import type { Sql } from "./store/database.js";
import {
  claimFolder,
  deleteEntry,
  type Entry,
  insertEntry,
  nameTaken,
  renameEntries,
  swapPointer,
} from "./store/entries.js";
import { readPage } from "./store/paging.js";
import type { Attempt } from "./transact.js";
import { definitionUpdates } from "./view-changes.js";

function entryOf({ name, metadata, metadataLocation }: StoredView): Entry {
  return { kind: "view", name, uuid: metadata["view-uuid"].toLowerCase(), metadataLocation };
}

/** Views share their names and the rules on locations with tables. */
export class Views {
  constructor(private readonly parts: Parts) {}

  list(namespace: Namespace, page: PageRequest | undefined): Promise<Page<TableName>> {
    return readPage(page, async (fromName, limit) => {
      const entries = await this.parts.entries.list("view", namespace, fromName, limit);
      return entries.map(({ name }) => ({ key: name.name, items: [name] }));
    });
  }

  async find(name: TableName): Promise<StoredView | undefined> {
    const entry = await this.parts.entries.find(name);
    return entry?.kind === "view" ? this.read(name, entry.metadataLocation) : undefined;
  }

  async load(name: TableName): Promise<StoredView> {
    const view = await this.find(name);
    if (!view) throw new MissingError("view", displayName(name));
    return view;
  }

  async create(name: TableName, definition: ViewDefinition, author: Author): Promise<StoredView> {
    await this.checkFree(name, author);
    const uuid = crypto.randomUUID();
    const updates: ViewUpdate[] = [
      { action: "assign-uuid", uuid },
      { action: "set-location", location: definition.location || this.parts.locations.forNew(name, uuid) },
      ...definitionUpdates(definition),
    ];
    const metadata = applyViewUpdates(undefined, updates, Date.now());
    return untilCurrent((attempt) =>
      this.store(attempt, name, metadata, undefined, (sql, entry) => insertEntry(sql, entry, author !== "client")),
    );
  }

  async register(name: TableName, location: string): Promise<StoredView> {
    const { database, files, locations } = this.parts;
    await this.checkFree(name, "client");
    locations.check(location);
    await files.checkOffered(location);
    const view = await this.read(name, location);
    const folder = locations.folder(view.metadata.location, true);
    await database.transaction("names", async (sql) => {
      await insertEntry(sql, entryOf(view), false);
      await claimFolder(sql, entryOf(view).uuid, folder);
    });
    return view;
  }

  commit(
    name: TableName,
    requirements: readonly ViewRequirement[],
    updates: readonly ViewUpdate[],
  ): Promise<StoredView> {
    return untilCurrent(async (attempt) => {
      guardNamespace(name.namespace, "client");
      const view = await this.load(name);
      checkViewRequirements(view.metadata, requirements);
      const metadata = applyViewUpdates(view.metadata, updates, Date.now());
      if (sameJson(metadata, view.metadata)) return view;
      return this.store(attempt, name, metadata, view, (sql, entry) =>
        swapPointer(sql, entryOf(view), entry.metadataLocation),
      );
    });
  }

  rename(from: TableName, to: TableName): Promise<void> {
    return untilCurrent(async () => {
      for (const { namespace } of [from, to]) guardNamespace(namespace, "client");
      const entry = entryOf(await this.load(from));
      if (nameKey(from) === nameKey(to)) throw nameTaken(to, "view", "view");
      await this.parts.database.transaction("names", (sql) => renameEntries(sql, [{ entry, to }], false));
    });
  }

  /** Reads no file, so that a view whose files are gone can still be dropped. */
  drop(name: TableName): Promise<void> {
    return untilCurrent(async () => {
      guardNamespace(name.namespace, "client");
      const entry = await this.parts.entries.find(name);
      if (entry?.kind !== "view") throw new MissingError("view", displayName(name));
      await this.parts.database.transaction("names", (sql) => deleteEntry(sql, entry));
    });
  }

  private async checkFree(name: TableName, author: Author): Promise<void> {
    checkName(name);
    guardNamespace(name.namespace, author);
    const holder = await this.parts.entries.find(name);
    if (holder) throw nameTaken(name, "view", holder.kind);
  }

  private async read(name: TableName, metadataLocation: string): Promise<StoredView> {
    const json = await readMetadataJson(this.parts.files.storage, metadataLocation);
    return { name, metadataLocation, metadata: parseViewMetadata(json.toString(), metadataLocation) };
  }

  private async store(
    attempt: Attempt,
    name: TableName,
    metadata: ViewMetadata,
    previous: StoredView | undefined,
    point: (sql: Sql, entry: Entry) => Promise<void>,
  ): Promise<StoredView> {
    const { database, files, locations } = this.parts;
    const filesFolder = withoutTrailingSlash(
      metadata.properties["write.metadata.path"] ?? `${metadata.location}/metadata`,
    );
    const folders = [metadata.location, filesFolder].map((url) => locations.folder(url, true));
    const metadataLocation = numberedFile(filesFolder, fileNumber(previous?.metadataLocation) + 1, crypto.randomUUID());
    const view = { name, metadata, metadataLocation };
    await files.storage.write(view.metadataLocation, Buffer.from(stringifyJson(metadata)));
    attempt.onAbort(() => files.discard([metadataLocation]));
    await attempt.commit(() =>
      database.transaction("names", async (sql) => {
        await point(sql, entryOf(view));
        for (const folder of folders) await claimFolder(sql, entryOf(view).uuid, folder);
      }),
    );
    return view;
  }
}
