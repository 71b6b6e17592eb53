import { NotOwnerError, type StateRow, type WarehouseOwnership } from "../../catalog/index.js";
import { type Connection, quoteName } from "../../postgres/index.js";
import type { Progress, SourceRecord } from "../records.js";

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

function kindOf({ key }: StateRow): string | undefined {
  return /^mirror\/[^/]+\/([a-z]+)/.exec(key)?.[1];
}

/**
 * State as a recovered catalog should have it. A mirror goes on from its position if the slot still reaches back that
 * far, which it checks itself. It copies every table again if the position is missing, or a copy was under way, whose
 * files are not kept.
 */
export function recoveredMirrorState(rows: readonly StateRow[]): StateRow[] {
  const prefixOf = ({ key }: StateRow): string => key.split("/", 2).join("/");
  const having = (...kinds: string[]): Set<string> =>
    new Set(rows.filter((row) => kinds.includes(kindOf(row) ?? "")).map(prefixOf));
  const [positioned, copying] = [having("progress"), having("spool", "copy")];
  return rows.flatMap((row) => {
    const kind = kindOf(row) ?? "";
    if (["spool", "copy", "health", "answer"].includes(kind)) return [];
    const prefix = prefixOf(row);
    if (kind !== "source" || (positioned.has(prefix) && !copying.has(prefix))) return [row];
    const source: SourceRecord = { ...(JSON.parse(row.value) as SourceRecord), ready: false };
    const progress = { position: "0/0", reconciled: "0/0", behind: [] } satisfies Progress;
    return [
      { key: row.key, value: JSON.stringify(source) },
      ...(positioned.has(prefix) ? [] : [{ key: `${prefix}/progress`, value: JSON.stringify(progress) }]),
    ];
  });
}
