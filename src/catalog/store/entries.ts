import type { CompiledQuery } from "kysely";
import { LakeError } from "../../base/index.js";
import { fileNumber, needsJournal } from "../model/file-names.js";
import { checkName, displayName, isStorable, type Namespace, namespaceKey, type TableName } from "../model/names.js";
import type { Database, Sql } from "./database.js";
import { noteChange } from "./journal.js";
import { ensureNamespace, loadNamespace } from "./namespaces.js";
import type { EntryKind, EntryRow } from "./rows.js";

/** A table or view: its name, and the pointer to its metadata. */
export interface Entry {
  readonly kind: EntryKind;
  readonly name: TableName;
  readonly uuid: string;
  readonly metadataLocation: string;
}

/** The entry is no longer as it was read. Reading it again settles what that means. */
export class StaleEntry extends LakeError {
  constructor(name: TableName) {
    super("conflict", `Another commit changed ${displayName(name)} first`, { fix: "Try again." });
  }
}

function entryOf(row: EntryRow): Entry {
  const name = { namespace: JSON.parse(row.namespace) as Namespace, name: row.name };
  return { kind: row.kind, name, uuid: row.uuid, metadataLocation: row.metadata_location };
}

function byName(sql: Sql, { namespace, name }: TableName): CompiledQuery<EntryRow> {
  const inNamespace = sql.selectFrom("entries").selectAll().where("namespace", "=", namespaceKey(namespace));
  return inNamespace.where("name", "=", name).compile();
}

/** Every load and commit starts with one of these look-ups, so their SQL is built once. */
export class Entries {
  private readonly named: CompiledQuery<EntryRow>;
  private readonly identified: CompiledQuery<EntryRow>;

  constructor(private readonly database: Database) {
    const { sql } = database.engine;
    this.named = byName(sql, { namespace: [], name: "" });
    this.identified = sql.selectFrom("entries").selectAll().where("uuid", "=", "").compile();
  }

  find(name: TableName): Promise<Entry | undefined> {
    return this.first(this.named, [namespaceKey(name.namespace), name.name]);
  }

  findById(uuid: string): Promise<Entry | undefined> {
    return this.first(this.identified, [uuid.toLowerCase()]);
  }

  list(kind: EntryKind, namespace: Namespace, fromName: string, limit: number): Promise<Entry[]> {
    return this.database.run(async (sql) => {
      const inNamespace = sql.selectFrom("entries").selectAll().where("namespace", "=", namespaceKey(namespace));
      const query = inNamespace.where("name", ">=", fromName).where("kind", "=", kind).orderBy("name").limit(limit);
      const rows = await query.execute();
      if (rows.length === 0) await loadNamespace(sql, namespace);
      return rows.map(entryOf);
    });
  }

  all(kind: EntryKind): Promise<Entry[]> {
    return this.database.run(async (sql) => {
      const query = sql.selectFrom("entries").selectAll().where("kind", "=", kind).orderBy("namespace").orderBy("name");
      return (await query.execute()).map(entryOf);
    });
  }

  private async first(query: CompiledQuery<EntryRow>, parameters: string[]): Promise<Entry | undefined> {
    if (!parameters.every(isStorable)) return undefined;
    const { rows } = await this.database.run((sql) => sql.executeQuery<EntryRow>({ ...query, parameters }));
    return rows[0] && entryOf(rows[0]);
  }
}

const NOUNS = { table: "Table", view: "View" } as const;

/** To a commit, as opposed to a plain creation, this is a failed `assert-create`. */
export class TableExists extends LakeError {}

export function nameTaken(name: TableName, wanted: EntryKind, holder: EntryKind): LakeError {
  const subject = wanted === holder ? NOUNS[holder] : `${NOUNS[holder]} with same name`;
  const Taken = holder === "table" ? TableExists : LakeError;
  return new Taken("already-exists", `${subject} already exists: ${displayName(name)}`);
}

/** Gives the kind of entry that has the name already, if any. */
async function prepareName(sql: Sql, name: TableName, makesNamespace: boolean): Promise<EntryKind | undefined> {
  checkName(name);
  await (makesNamespace ? ensureNamespace(sql, name.namespace) : loadNamespace(sql, name.namespace));
  return (await sql.executeQuery(byName(sql, name))).rows[0]?.kind;
}

export async function insertEntry(sql: Sql, entry: Entry, makesNamespace: boolean): Promise<void> {
  const { kind, name, uuid, metadataLocation } = entry;
  const holder = await prepareName(sql, name, makesNamespace);
  if (holder) throw nameTaken(name, kind, holder);
  const row = { uuid, kind, namespace: namespaceKey(name.namespace), name: name.name };
  const isNew = needsJournal(metadataLocation) && fileNumber(metadataLocation) === 0;
  const pointer = { metadata_location: metadataLocation, registered_ms: isNew ? 0 : Date.now() };
  const insert = sql.insertInto("entries").values({ ...row, ...pointer });
  const { numInsertedOrUpdatedRows } = await insert.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
  if (!numInsertedOrUpdatedRows)
    throw new LakeError("already-exists", `${NOUNS[kind]} already exists under another name, with the UUID ${uuid}`);
  noteChange(sql, { kind: "entries", key: uuid });
}

/** With an unchanged location it only locks the row, and asserts that it is still current. */
export async function swapPointer(sql: Sql, entry: Entry, metadataLocation: string): Promise<void> {
  const update = sql.updateTable("entries").set({ metadata_location: metadataLocation }).where("uuid", "=", entry.uuid);
  const { numUpdatedRows } = await update.where("metadata_location", "=", entry.metadataLocation).executeTakeFirst();
  if (numUpdatedRows === 0n) throw new StaleEntry(entry.name);
  // A rebuild finds any other commit of a table by its metadata file.
  if (metadataLocation !== entry.metadataLocation && (entry.kind === "view" || needsJournal(metadataLocation)))
    noteChange(sql, { kind: "entries", key: entry.uuid });
}

export async function deleteEntry(sql: Sql, entry: Entry): Promise<void> {
  await swapPointer(sql, entry, entry.metadataLocation);
  await sql.deleteFrom("entries").where("uuid", "=", entry.uuid).execute();
  await sql.deleteFrom("folders").where("uuid", "=", entry.uuid).execute();
  noteChange(sql, { kind: "entries", key: entry.uuid });
}

/** All give up their names before any takes a new one, so that they can swap. */
export async function renameEntries(
  sql: Sql,
  renames: readonly { readonly entry: Entry; readonly to: TableName }[],
  makesNamespace: boolean,
): Promise<void> {
  for (const { entry } of renames) {
    const update = sql.updateTable("entries").set({ namespace: entry.uuid }).where("uuid", "=", entry.uuid);
    const named = update
      .where("namespace", "=", namespaceKey(entry.name.namespace))
      .where("name", "=", entry.name.name);
    if ((await named.executeTakeFirst()).numUpdatedRows === 0n) throw new StaleEntry(entry.name);
  }
  for (const { entry, to } of renames) {
    const holder = await prepareName(sql, to, makesNamespace);
    if (holder) {
      const attempt = `Cannot rename ${displayName(entry.name)} to ${displayName(to)}`;
      throw new LakeError("already-exists", `${attempt}. ${NOUNS[holder]} already exists`);
    }
    const name = { namespace: namespaceKey(to.namespace), name: to.name };
    await sql.updateTable("entries").set(name).where("uuid", "=", entry.uuid).execute();
    noteChange(sql, { kind: "entries", key: entry.uuid });
  }
}

/**
 * No folder lies in another's, so a purge or a credential for one reaches no other's files. An entry keeps the folders
 * that it has moved from, as its older files are still there. `folder` is canonical, and ends in a slash.
 */
export async function claimFolder(sql: Sql, uuid: string, folder: string): Promise<void> {
  await checkFolderFree(sql, uuid, folder);
  await sql
    .insertInto("folders")
    .values({ folder, uuid })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  noteChange(sql, { kind: "entries", key: uuid });
}

export async function checkFolderFree(sql: Sql, uuid: string, folder: string): Promise<void> {
  const above = [...folder.matchAll(/\//g)].map((slash) => folder.slice(0, slash.index + 1));
  const others = sql.selectFrom("folders").select("folder").where("uuid", "!=", uuid).limit(1);
  // "0" is the character after "/".
  const overlap =
    (await others.where("folder", "in", above).executeTakeFirst()) ??
    (await others
      .where("folder", ">", folder)
      .where("folder", "<", `${folder.slice(0, -1)}0`)
      .executeTakeFirst());
  if (overlap)
    throw new LakeError("refused", `The location ${folder} overlaps the folder of another table or view`, {
      fix: "Choose a folder of its own, or leave the location out.",
    });
}
