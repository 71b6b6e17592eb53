import { LakeError } from "../../base/index.js";
import type { TableChange } from "../../catalog/index.js";
import {
  Connection,
  dropPublication,
  dropSlot,
  fullIdentityTables,
  inspectServer,
  removeObjects,
  restoreIdentities,
} from "../../postgres/index.js";
import { openStorage } from "../../storage/index.js";
import { exclusively } from "../../supervisor/index.js";
import type { MirrorConfig, MirrorContext, Teardown } from "../api.js";
import { loadCopies } from "../copy/copy-plan.js";
import { FORMER_LINEAGE } from "../options/lineage.js";
import { MirrorState, type SourceRecord } from "../records.js";
import type { Tenure } from "../runtime.js";
import { formerKey } from "../session/placement.js";
import { removeFolder, spoolFolder } from "../session/spools.js";
import { PAUSED } from "./pause.js";
import { claimSlot } from "./recovery.js";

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
  { catalog, state, lease, storage: config }: Omit<Tenure, "config">,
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
    ["source", "progress", "health", "commits", PAUSED, "table/", "spool/", "copy/", "request/"].map((key) =>
      state.removal(key),
    ),
  );
  const formers = tables.map(({ uuid }) => state.change(formerKey(uuid!), {}));
  formers.push(state.change(FORMER_LINEAGE, source.lineage?.length ? source.lineage : undefined));
  await catalog.commit({ author: "mirror", tables, state: [...removals.flat(), ...formers], lease });
  const storage = openStorage(config);
  for (const folder of [spoolFolder(catalog.warehouse, source.slot), ...staged]) await removeFolder(storage, folder);
  storage.close();
}

function whileStopped<T>(
  name: string,
  context: MirrorContext,
  action: (tenure: Omit<Tenure, "config">) => Promise<T>,
): Promise<T> {
  const state = new MirrorState(context.catalog, name);
  const work = { catalog: context.catalog, leaseName: state.leaseName, title: `The mirror ${name}` };
  return exclusively(work, (lease) => action({ ...context, state, lease }));
}

/** For a mirror that has left the config, and whose source Lake therefore cannot reach. Gives the name of its slot. */
export function forgetMirror(name: string, context: MirrorContext): Promise<string> {
  return whileStopped(name, context, async (tenure) => {
    const source = await tenure.state.source();
    if (!source) throw new LakeError("usage", `The lake knows of no slot of a mirror ${name}.`);
    await forgetSource(tenure, source);
    return source.slot;
  });
}

export function teardownMirror(config: MirrorConfig, context: MirrorContext): Promise<Teardown> {
  return whileStopped(config.name, context, async (tenure) => {
    const source = await tenure.state.source();
    if (!source) return { removed: [], leftSql: undefined };
    const teardown = await Connection.use(config.source, async (db) => {
      await claimSlot(context.catalog, db, source.slot);
      const isOther = (await inspectServer(db)).identity !== source.identity;
      const result = await removeFromSource(db, source.slot);
      if (!isOther || result.removed.length > 0) return result;
      throw new LakeError(
        "failed",
        `The database at ${db.place} is not the one that was mirrored, and has nothing of this mirror's.`,
        {
          fix: `Point the source URL at the mirrored database, whose slot ${source.slot} may still hold WAL. If that is gone, \`lake resync\` moves the mirror here.`,
        },
      );
    });
    await forgetSource(tenure, source);
    return teardown;
  });
}
