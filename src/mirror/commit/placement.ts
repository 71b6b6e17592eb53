import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { displayName, type StoredTable } from "../../catalog/index.js";
import type { SourceName } from "../../postgres/index.js";
import { isPlaced, nameClash } from "../model/table-state.js";
import type { TableRecord } from "../state/records.js";
import { destination, lakeName, sameName } from "../state/records.js";
import type { MirrorTerms } from "../state/runtime.js";
import type { PendingCommit } from "./pending-commit.js";
import { handOnNames, type Naming } from "./vacated-names.js";

interface Claim {
  readonly record: TableRecord;
  readonly own: StoredTable | undefined;
  readonly occupant: StoredTable | "view" | undefined;
}

function retarget(commit: PendingCommit, record: TableRecord, uuid: string, location: string, reason: string): void {
  commit.apply({ ...record, uuid, location }, { kind: "retargeted", from: record.uuid, to: uuid, reason });
}

/** The name that the mirror last gave the lake table, if the table should have another by now. */
function outdatedName(record: TableRecord): SourceName | undefined {
  const { placement } = record.state;
  return placement.kind === "placed" && !sameName(placement.name, destination(record)) ? placement.name : undefined;
}

/** A table that this mirror filled, and whose source table is gone. A new one under its name carries it on. */
async function isFormer({ config, state }: MirrorTerms, commit: PendingCommit, table: StoredTable): Promise<boolean> {
  if (commit.all().some(({ uuid }) => uuid === table.uuid)) return false;
  return table.model.mirror?.mirror === config.name || (await state.read(`former/${table.uuid}`)) !== undefined;
}

/**
 * Gives lake tables their source's names. Tables may trade names in one commit. `arriving` tells which of the tables
 * that await their first copy to look at, since there can be thousands.
 */
export async function placeTables(
  runtime: MirrorTerms,
  commit: PendingCommit,
  arriving: (oid: number) => boolean,
): Promise<void> {
  const { catalog } = runtime;
  const claims: Claim[] = [];
  for (const record of commit.all()) {
    const [name, outdated] = [destination(record), outdatedName(record)];
    if (!nameClash(record.state) && !(isPlaced(record) ? outdated : arriving(record.oid))) continue;
    const own = await catalog.findTableById(record.uuid);
    // A name that a user gave the table in the lake lasts.
    if (outdated && !isDeepStrictEqual(own?.name, lakeName(outdated)))
      commit.apply(record, { kind: "name-free", name, moves: false });
    else {
      const occupant =
        (await catalog.findTable(lakeName(name))) ?? ((await catalog.findView(lakeName(name))) && "view");
      claims.push({ record, own, occupant });
    }
  }

  const leaving = new Set(claims.filter(({ record }) => isPlaced(record)).map(({ record }) => record.uuid));
  const isFree = ({ occupant, record }: Claim): boolean =>
    !occupant || (occupant !== "view" && (leaving.has(occupant.uuid) || occupant.uuid === record.uuid));
  while (claims.some((claim) => !isFree(claim) && leaving.delete(claim.record.uuid)));

  const namings: Naming[] = [];
  for (const claim of claims) {
    const { record, own, occupant } = claim;
    const name = lakeName(destination(record));
    if (occupant && !isFree(claim)) {
      if (occupant !== "view" && (await isFormer(runtime, commit, occupant))) {
        retarget(commit, record, occupant.uuid, occupant.metadata.location, "it took the name of a dropped table");
        continue;
      }
      const cause = `The lake already has another ${occupant === "view" ? "view" : "table"} named ${displayName(name)}.`;
      const fix = "Rename or drop that one, give this table another name with to:, or leave it out.";
      commit.apply(record, { kind: "name-taken", problem: { cause, fix } });
    } else if (own && !isPlaced(record) && !isDeepStrictEqual(own.name, name)) {
      // It was about to carry on a dropped table, and has been renamed again.
      const uuid = randomUUID();
      retarget(commit, record, uuid, catalog.newTableLocation(name, uuid), "it is new to the mirror");
    } else {
      commit.apply(record, { kind: "name-free", name: destination(record), moves: outdatedName(record) !== undefined });
      namings.push({ oid: record.oid, table: own, from: outdatedName(record) });
    }
  }
  await handOnNames(runtime, commit, namings);
}
