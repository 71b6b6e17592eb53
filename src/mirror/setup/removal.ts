import { NotOwnerError, type TableChange, type WarehouseOwnership } from "../../catalog/index.js";
import { findHistory } from "../../history/index.js";
import {
  type Connection,
  dropPublication,
  dropSlot,
  fullIdentityTables,
  quoteName,
  removeObjects,
  restoreIdentities,
} from "../../postgres/index.js";
import { openStorage } from "../../storage/index.js";
import { loadCopies } from "../copy/copy-plan.js";
import type { Teardown } from "../model/api.js";
import { ending } from "../state/histories.js";
import type { SourceRecord } from "../state/records.js";
import type { LeasedMirror } from "../state/runtime.js";
import { removeFolder, spoolFolder } from "../state/spools.js";

/** The slot goes first, since it is what costs the source, and cannot be used without the publication. */
export async function removeFromSource(db: Connection, slot: string): Promise<Teardown> {
  const removed: string[] = [];
  if (await dropSlot(db, slot)) removed.push(`the replication slot ${slot}`);
  if (await dropPublication(db, slot)) removed.push(`the publication ${slot}`);
  for (const table of await restoreIdentities(db, await fullIdentityTables(db)))
    removed.push(`REPLICA IDENTITY FULL on ${table}`);
  const objects = await removeObjects(db);
  if (objects.removed?.hasTriggers) removed.push("the event triggers");
  if (objects.removed) removed.push("the schema _lake");
  return { removed, leftSql: objects.leftSql };
}

/** Makes the mirror's tables ordinary ones. If it runs again, it carries on their history with a new copy. */
export async function forgetSource(
  { catalog, state, lease, storage: config }: Omit<LeasedMirror, "config">,
  source: SourceRecord,
): Promise<void> {
  const tables: TableChange[] = [];
  for (const uuid of new Set(
    (await state.tables()).flatMap(({ uuid, state: { placement } }) => [
      uuid,
      (placement.kind === "pending" && placement.replaces) || uuid,
    ]),
  )) {
    const table = await catalog.findTableById(uuid);
    if (table) tables.push({ name: table.name, uuid, requirements: [], updates: [], binding: null });
  }
  const staged = [...(await loadCopies(state)).values()].map(({ plan }) => plan.folder);
  const removals = await Promise.all(
    ["source", "progress", "health", "commits", "paused", "table/", "spool/", "copy/", "request/"].map((key) =>
      state.removal(key),
    ),
  );
  const formers = tables.map(({ uuid }) => state.change(`former/${uuid!}`, {}));
  formers.push(state.change("former/lineage", source.lineage?.length ? { tables: source.lineage } : undefined));
  const freshness = await state.read("health/freshness");
  for (const { uuid } of [...tables]) {
    const history = await findHistory(catalog, uuid!);
    if (history) tables.push(...ending(history, freshness?.asOfMs));
  }
  await catalog.commit({ author: "mirror", tables, state: [...removals.flat(), ...formers], lease });
  const storage = openStorage(config);
  for (const folder of [spoolFolder(catalog.warehouse, source.slot), ...staged]) await removeFolder(storage, folder);
  storage.close();
}

/**
 * Call it before touching a slot. The warehouse shuts out a catalog that was replaced, unless that has a warehouse of its
 * own, as on the disk of another machine. So a catalog that takes over says when it did, in the publication's comment.
 */
export async function claimSlot(catalog: WarehouseOwnership, db: Connection, slot: string | undefined): Promise<void> {
  await catalog.claimWarehouse();
  const [publication] = await db.query<{ comment: string | null }>(
    "SELECT obj_description(oid, 'pg_publication') AS comment FROM pg_publication WHERE pubname = $1",
    [slot ?? ""],
  );
  if (!slot || !publication) return;
  const theirsMs = Date.parse(/^Taken over at (\S+)$/.exec(publication.comment ?? "")?.[1] ?? "") || 0;
  const { sinceMs } = await catalog.asOwner();
  if (theirsMs > sinceMs)
    throw new NotOwnerError(
      `The slot ${slot} belongs to another catalog, which took it over at ${new Date(theirsMs).toISOString()}.`,
      "Stop this process. If that catalog is retired and this one is to go on, run `lake take-over`.",
    );
  if (theirsMs < sinceMs)
    await db.query(`COMMENT ON PUBLICATION ${quoteName(slot)} IS 'Taken over at ${new Date(sinceMs).toISOString()}'`);
}
