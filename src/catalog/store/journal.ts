import type { CatalogContents, CatalogEntry, Durability } from "../model/contents.js";
import { type Namespace, namespaceKey } from "../model/names.js";
import type { Sql } from "./database.js";
import type { EntryRow, HeadRow } from "./rows.js";

const ROWS_PER_STATEMENT = 500;

/** One item of a catalog's contents, as JSON but for state. Without a value, it is gone. */
export interface JournalRow {
  readonly kind: keyof CatalogContents;
  readonly key: string;
  readonly value?: string | undefined;
}

/** The rows that changed from one revision to another. After revision 0 these are all rows: a checkpoint. */
export interface JournalPart {
  readonly after: number;
  readonly revision: number;
  readonly rows: readonly JournalRow[];
}

type Changes = Record<keyof CatalogContents, Map<string, string | undefined>>;

const changesByTransaction = new WeakMap<Sql, Changes>();

/** Tells the journal of a change in this transaction. A namespace or an entry is read again at its end. */
export function noteChange(transaction: Sql, { kind, key, value }: JournalRow): void {
  const changes = changesByTransaction.get(transaction) ?? {
    namespaces: new Map(),
    entries: new Map(),
    state: new Map(),
  };
  changes[kind].set(key, value);
  changesByTransaction.set(transaction, changes);
}

export function rowsOf({ namespaces, entries, state }: CatalogContents): JournalRow[] {
  return [
    ...namespaces.map(
      (each): JournalRow => ({ kind: "namespaces", key: namespaceKey(each.namespace), value: JSON.stringify(each) }),
    ),
    ...entries.map((each): JournalRow => ({ kind: "entries", key: each.uuid, value: JSON.stringify(each) })),
    ...state.map((row): JournalRow => ({ kind: "state", ...row })),
  ];
}

export function catalogEntry(row: EntryRow, folders: readonly string[]): CatalogEntry {
  const { kind, uuid, metadata_location: metadataLocation, registered_ms: registeredMs } = row;
  const name = { namespace: JSON.parse(row.namespace) as Namespace, name: row.name };
  return { kind, name, uuid, metadataLocation, folders: folders.toSorted(), registeredMs };
}

function* chunksOf<T>(items: readonly T[]): Iterable<T[]> {
  for (let start = 0; start < items.length; start += ROWS_PER_STATEMENT)
    yield items.slice(start, start + ROWS_PER_STATEMENT);
}

/** The changed namespaces and entries as they are now. */
async function nameRows(sql: Sql, changes: Changes): Promise<JournalRow[]> {
  for (const paths of chunksOf([...changes.namespaces.keys()]))
    for (const row of await sql.selectFrom("namespaces").selectAll().where("path", "in", paths).execute()) {
      const value = JSON.stringify({ namespace: JSON.parse(row.path), properties: JSON.parse(row.properties) });
      changes.namespaces.set(row.path, value);
    }
  for (const uuids of chunksOf([...changes.entries.keys()])) {
    const claims = await sql.selectFrom("folders").selectAll().where("uuid", "in", uuids).execute();
    for (const row of await sql.selectFrom("entries").selectAll().where("uuid", "in", uuids).execute()) {
      const folders = claims.filter(({ uuid }) => uuid === row.uuid).map(({ folder }) => folder);
      changes.entries.set(row.uuid, JSON.stringify(catalogEntry(row, folders)));
    }
  }
  return (["namespaces", "entries"] as const).flatMap((kind) =>
    [...changes[kind]].map(([key, value]) => ({ kind, key, value })),
  );
}

/** The last step of a transaction: queues its changes for the journal, and says how soon they must get there. */
export async function recordChanges(
  sql: Sql,
  durabilityOf: (key: string) => Durability,
): Promise<"due" | "deferred" | undefined> {
  const changes = changesByTransaction.get(sql);
  if (!changes) return undefined;
  const rows = await nameRows(sql, changes);
  let isDue = rows.length > 0;
  for (const [key, value] of changes.state) {
    const durability = durabilityOf(key);
    const isAlone = changes.entries.size === 0 && value !== undefined;
    if (durability === "never" || (durability === "with-table" && isAlone)) continue;
    rows.push({ kind: "state", key, value });
    isDue ||= durability !== "soon";
  }
  if (rows.length === 0) return undefined;
  // The row stays locked until the commit, so revisions are in the order of commits.
  const { revision } = await sql
    .updateTable("head")
    .set((head) => ({ revision: head("revision", "+", 1), ...(isDue && { due: head("revision", "+", 1) }) }))
    .returning("revision")
    .executeTakeFirstOrThrow();
  for (const chunk of chunksOf(rows))
    await sql
      .insertInto("unsaved")
      .values(chunk.map(({ kind, key, value }) => ({ kind, key, value: value ?? null, revision })))
      .onConflict((conflict) =>
        conflict.columns(["kind", "key"]).doUpdateSet((row) => ({ value: row.ref("excluded.value"), revision })),
      )
      .execute();
  return isDue ? "due" : "deferred";
}

export function readHead(sql: Sql): Promise<HeadRow> {
  return sql.selectFrom("head").selectAll().executeTakeFirstOrThrow();
}

/** What the journal lacks, in one statement, so as of one instant. */
export async function readUnsaved(
  sql: Sql,
): Promise<{ part: JournalPart; isDue: boolean; fileCount: number } | undefined> {
  const found = await sql
    .selectFrom(["head", "unsaved"])
    .select(["head.revision", "saved", "due", "file_count", "kind", "key", "value"])
    .execute();
  if (!found[0]) return undefined;
  const { revision, saved, due, file_count: fileCount } = found[0];
  const rows = found.map(({ kind, key, value }) => ({ kind, key, value: value ?? undefined }));
  return { part: { after: saved, revision, rows }, isDue: due > saved, fileCount };
}

export async function markSaved(sql: Sql, { after, revision }: JournalPart): Promise<void> {
  await sql
    .updateTable("head")
    .set((head) => ({
      saved: head.case().when("saved", "<", revision).then(revision).else(head.ref("saved")).end(),
      ...(after === 0 ? { checkpointed: revision, file_count: 0 } : { file_count: head("file_count", "+", 1) }),
    }))
    .execute();
  await sql.deleteFrom("unsaved").where("revision", "<=", revision).execute();
}

/** Goes on after a revision that the journal has from another catalog. Only a checkpoint can follow. */
export async function skipRevisions(sql: Sql, last: number): Promise<void> {
  // An older copy of the catalog was put back, which undoes the later commits of its tables too.
  if (last > (await readHead(sql)).revision)
    await sql.updateTable("entries").set({ registered_ms: Date.now() }).execute();
  await sql
    .updateTable("head")
    .set((head) => ({
      revision: head
        .case()
        .when("revision", ">", last)
        .then(head("revision", "+", 1))
        .else(last + 1)
        .end(),
      saved: 0,
      checkpointed: 0,
    }))
    .execute();
}
