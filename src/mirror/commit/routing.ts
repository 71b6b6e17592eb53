import { computesNewValues, type Notice } from "../../postgres/index.js";
import type { Entry, StreamEntry } from "../apply/change-log.js";
import type { Announcement } from "../schema/assessment.js";

export interface Routed {
  /** By the oid of the mirrored table. */
  readonly entries: ReadonlyMap<number, readonly Entry[]>;
  /** The transactions that may have changed the source's list of tables. */
  readonly migrations: readonly { readonly xid: number; readonly atMs: number }[];
  /** Rows came for a table that no mirrored table is known to have as a partition. */
  readonly sawStranger: boolean;
}

async function kindOf({
  hasUsing,
  hasExpression,
  statement,
}: NonNullable<Notice["rewrite"]>): Promise<Announcement["rewrite"]> {
  if (hasUsing && (statement === undefined || (await computesNewValues(statement)))) return "computed";
  return hasExpression ? "expression" : "plain";
}

function gravest(kinds: readonly Announcement["rewrite"][]): Announcement["rewrite"] {
  return (["computed", "expression", "plain"] as const).find((kind) => kinds.includes(kind));
}

/** Sorts the stream by mirrored table, given each one's partitions. What belongs to none is left out. */
export async function route(
  stream: readonly StreamEntry[],
  leavesByTable: ReadonlyMap<number, Iterable<number>>,
): Promise<Routed> {
  const entries = new Map<number, Entry[]>();
  // A table that has just been attached or detached has two owners, and each knows what to make of its rows.
  const owners = new Map<number, Set<number>>();
  const own = (table: number, leaves: Iterable<number>): void => {
    for (const leaf of leaves) owners.set(leaf, (owners.get(leaf) ?? new Set<number>()).add(table));
  };
  const push = (table: number, entry: Entry): void => {
    if (!entries.get(table)?.push(entry)) entries.set(table, [entry]);
  };
  for (const [table, leaves] of leavesByTable) own(table, [table, ...leaves]);

  const migrations: { xid: number; atMs: number }[] = [];
  let sawStranger = false;
  const rewrites = new Map<number, Announcement["rewrite"]>();
  for (const entry of stream) {
    if (entry.kind !== "notice") {
      const tables = owners.get(entry.kind === "rows" ? entry.relation.oid : entry.leaf);
      sawStranger ||= !tables;
      for (const table of tables ?? []) push(table, entry);
      continue;
    }
    const { notice, xid, atMs, stamps } = entry;
    const announce = (table: number, what: Entry): void => push(table, stamps ? { ...what, stamps } : what);
    if (migrations.at(-1)?.xid !== xid) migrations.push({ xid, atMs });
    if (!notice) for (const table of leavesByTable.keys()) announce(table, { kind: "doubt", xid });
    if (notice?.rewrite)
      rewrites.set(notice.rewrite.oid, gravest([rewrites.get(notice.rewrite.oid), await kindOf(notice.rewrite)]));
    for (const oid of notice?.dropped ?? []) {
      for (const table of owners.get(oid) ?? []) announce(table, { kind: "gone", xid, atMs, oid });
    }
    for (const shape of notice?.shapes?.filter(({ oid }) => leavesByTable.has(oid)) ?? []) {
      const leaves = shape.leaves.map(({ oid }) => oid);
      const rewrite = gravest(leaves.map((leaf) => rewrites.get(leaf)));
      for (const leaf of leaves) rewrites.delete(leaf);
      own(shape.oid, leaves);
      if (notice?.stale) announce(shape.oid, { kind: "doubt", xid });
      else if (shape.kind === "partition") announce(shape.oid, { kind: "gone", xid, atMs, oid: shape.oid });
      else announce(shape.oid, { kind: "shape", xid, atMs, shape, created: notice?.created ?? [], rewrite });
    }
  }
  return { entries, migrations, sawStranger };
}
