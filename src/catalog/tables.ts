import { isLakeError, LakeError } from "../base/index.js";
import {
  applyTableUpdates,
  asNextFile,
  checkSchema,
  creationUpdates,
  type FormatVersion,
  stringifyTableMetadata,
  type TableMetadata,
  type TableUpdate,
  withFreshIds,
  withoutProperties,
} from "../format/index.js";
import { type Gate, untilCurrent } from "./gate.js";
import { type Found, storedTable } from "./lookup.js";
import { DamagedError, type MetadataFile } from "./metadata-files.js";
import type { ServedTable, TableDefinition } from "./model/catalog.js";
import type { Author, StoredTable, TableChange } from "./model/commit.js";
import { policyOf } from "./model/compatibility.js";
import { nextFileLocation } from "./model/file-names.js";
import { checkName, displayName, MissingError, nameKey, type TableName } from "./model/names.js";
import type { Parts } from "./parts.js";
import { guardDrop, guardNamespace, readOnly, withoutReserved } from "./rules/guards.js";
import { withModel } from "./rules/pending-table.js";
import { checkFolderFree, claimFolder, deleteEntry, type Entry, insertEntry, nameTaken } from "./store/entries.js";
import { loadNamespace } from "./store/namespaces.js";

/** The REST protocol's operations on one table. */
export class Tables {
  constructor(
    private readonly parts: Parts,
    private readonly gate: Gate,
  ) {}

  async commit(change: TableChange, author: Author): Promise<ServedTable> {
    const { table, projection } = (await this.gate.commit({ author, tables: [change] })).steps[0]!;
    try {
      return await this.parts.lookup.serve(change.name, table, projection);
    } catch (error) {
      // Any other error would tell the engine to delete files that the table now holds.
      const message = `The commit to ${displayName(change.name)} is done, but the table could not be loaded after it`;
      throw new LakeError("unknown-outcome", message, { cause: error });
    }
  }

  async create(name: TableName, definition: TableDefinition, author: Author): Promise<ServedTable> {
    const updates = await this.creation(name, definition, author);
    return this.commit({ name, requirements: [{ type: "assert-create" }], updates }, author).catch((error: unknown) => {
      throw isLakeError(error, "conflict") ? nameTaken(name, "table", "table") : error;
    });
  }

  async stage(name: TableName, definition: TableDefinition): Promise<TableMetadata> {
    const { metadata } = applyTableUpdates(undefined, await this.creation(name, definition, "client"));
    policyOf(metadata.properties, this.parts.defaults);
    this.parts.locations.checkPointers(undefined, metadata);
    // The engine is about to write there, perhaps with keys that are made for that folder.
    const folder = this.parts.locations.folder(metadata.location, true);
    await this.parts.database.run((sql) => checkFolderFree(sql, metadata["table-uuid"], folder));
    return metadata;
  }

  async register(name: TableName, location: string, overwrite: boolean): Promise<ServedTable> {
    const { database, files, locations, lookup } = this.parts;
    await this.checkName(name, "client", overwrite);
    locations.check(location);
    await files.checkOffered(location);
    const offered = await files.read(location);
    const folder = locations.folder(offered.metadata.location, true);
    locations.checkPointers(undefined, offered.metadata);
    policyOf(offered.metadata.properties, this.parts.defaults);
    const found = await untilCurrent(async (attempt) => {
      const old = overwrite ? await this.droppable(name, "client") : undefined;
      const file = await this.adopted(offered);
      if (file !== offered) attempt.onAbort(() => files.discard([file.location]));
      const uuid = file.metadata["table-uuid"].toLowerCase();
      const entry: Entry = { kind: "table", name, uuid, metadataLocation: file.location };
      await attempt.commit(() =>
        database.transaction("names", async (sql) => {
          if (old) await deleteEntry(sql, old);
          await insertEntry(sql, entry, false);
          await claimFolder(sql, uuid, folder);
        }),
      );
      return { entry, file };
    });
    return lookup.serve(name, found, { kind: "table" });
  }

  async rename(from: TableName, to: TableName, author: Author): Promise<void> {
    const { entry } = await this.real(from);
    if (nameKey(from) === nameKey(to)) throw nameTaken(to, "table", "table");
    await this.gate.commit({ author, renames: [{ uuid: entry.uuid, to }] });
  }

  async drop(name: TableName, author: Author): Promise<StoredTable | undefined> {
    const found = await this.real(name).catch(async (error: unknown) => {
      const entry = error instanceof DamagedError && (await this.parts.entries.find(name));
      if (!entry) throw error;
      guardNamespace(name.namespace, author);
      await this.parts.database.transaction("names", (sql) => deleteEntry(sql, entry));
    });
    if (!found) return undefined;
    await this.gate.commit({ author, drops: [found.entry.uuid] });
    return storedTable(found);
  }

  private async real(name: TableName): Promise<Found> {
    const found = await this.parts.lookup.read(name);
    if (!found) throw new MissingError("table", displayName(name));
    if (found.entry.name.name !== name.name) throw readOnly(name, found.entry.name);
    return found;
  }

  /** A table whose metadata is damaged can still be replaced: that is how it is repaired. */
  private async droppable(name: TableName, author: Author): Promise<Entry | undefined> {
    const entry = await this.parts.entries.find(name);
    if (entry?.kind !== "table") return undefined;
    const file = await this.parts.files.load(entry.uuid, entry.metadataLocation).catch((error: unknown) => {
      if (!isLakeError(error, "not-found", "invalid")) throw error;
    });
    if (file) guardDrop(name, file, author);
    return entry;
  }

  private async checkName(name: TableName, author: Author, mayExist: boolean): Promise<void> {
    checkName(name);
    guardNamespace(name.namespace, author);
    if (author === "client") await this.parts.database.run((sql) => loadNamespace(sql, name.namespace));
    const holder = await this.parts.entries.find(name);
    if (holder && !(mayExist && holder.kind === "table")) throw nameTaken(name, "table", holder.kind);
  }

  /** A file is taken as it is, unless it lacks a UUID or claims to be a mirror's. Its versions stay. */
  private async adopted(offered: MetadataFile): Promise<MetadataFile> {
    const { mirror, ...model } = offered.model;
    if (!mirror && Buffer.from(offered.json).includes(offered.metadata["table-uuid"])) return offered;
    const metadata = asNextFile(withModel({ metadata: offered.metadata, model }), offered.location, Date.now());
    const location = nextFileLocation(metadata.location, offered.location);
    const json = Buffer.from(stringifyTableMetadata(metadata));
    await this.parts.files.storage.write(location, json);
    return { location, metadata, model, json };
  }

  private async creation(name: TableName, definition: TableDefinition, author: Author): Promise<TableUpdate[]> {
    await this.checkName(name, author, false);
    const { schema, spec, sortOrder, properties = {} } = definition;
    const formatVersion = Number(properties["format-version"] ?? this.parts.formatVersion) as FormatVersion;
    if (![1, 2, 3].includes(formatVersion))
      throw new LakeError("invalid", `format-version must be 1, 2 or 3, not "${properties["format-version"]}"`);
    checkSchema(schema, formatVersion);
    const uuid = crypto.randomUUID();
    const location = definition.location || this.parts.locations.forNew(name, uuid);
    this.parts.locations.folder(location, author === "client");
    const { type: fresh, newIds } = withFreshIds(schema, 0);
    const renumbered = <F extends { readonly "source-id": number }>(field: F): F => {
      const id = newIds.get(field["source-id"]);
      if (id === undefined)
        throw new LakeError("invalid", `The schema has no field ${field["source-id"]} to partition or sort by`);
      return { ...field, "source-id": id };
    };
    return creationUpdates({
      uuid,
      location,
      formatVersion,
      schema: { ...fresh, "identifier-field-ids": schema["identifier-field-ids"]?.map((id) => newIds.get(id)!) },
      spec: spec && { fields: spec.fields.map(({ "field-id": _, ...field }) => renumbered(field)) },
      sortOrder: sortOrder && { fields: sortOrder.fields.map(renumbered) },
      properties: withoutReserved(withoutProperties(properties, ["format-version"]), author),
    });
  }
}
