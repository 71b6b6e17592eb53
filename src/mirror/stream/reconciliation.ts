import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { isLakeError } from "../../base/index.js";
import {
  type Connection,
  fullIdentityTables,
  insertPosition,
  type Lsn,
  type Probe,
  publishedTables,
  readSigningKey,
  restoreIdentities,
  tablesUnfitForFull,
  unpublish,
} from "../../postgres/index.js";
import type { PendingCommit } from "../commit/pending-commit.js";
import { UNANNOUNCED } from "../model/table-state.js";
import { arrivingState } from "../model/transition.js";
import { coverColumns } from "../options/hiding.js";
import { isUnaltered } from "../schema/assessment.js";
import { type Choice, type ChosenTable, chooseTables } from "../setup/choice.js";
import { checkObjects } from "../setup/continuity.js";
import type { SourceRecord, TableRecord } from "../state/records.js";
import { destination, lakeName, type MirrorRequest, type RequestKey } from "../state/records.js";
import type { MirrorTerms, Runtime } from "../state/runtime.js";

/** A look at the whole source. It is judged once the stream has brought all that it saw. */
export interface Reconciliation extends Choice {
  /** The log's end before the look began. */
  readonly position: Lsn;
  /** Taken before the look. */
  readonly probe: Probe;
  readonly signingKey: Uint8Array | undefined;
  /** These were being refreshed, so their shapes may be newer than the reconciliation's. */
  readonly refreshing: ReadonlySet<number>;
  readonly requests: readonly { readonly key: RequestKey; readonly value: MirrorRequest }[];
}

/**
 * Takes back what Lake did to tables that it no longer mirrors. One that is locked now is left for the next
 * reconciliation.
 */
async function tidySource({ slot, records, signal, log }: Runtime, db: Connection, { tables }: Choice): Promise<void> {
  try {
    for (const oid of await publishedTables(db, slot)) {
      if (!tables.has(oid) && !records.has(oid)) await unpublish(db, slot, oid, signal);
    }
    const leaves = new Set([...tables.values()].flatMap(({ shape }) => shape.leaves.map(({ oid }) => oid)));
    const full = await fullIdentityTables(db);
    // Without the trigger, nothing else notices a publication that another consumer has made since.
    const unfit =
      full.length > 0
        ? await tablesUnfitForFull(
            db,
            full.map(({ oid }) => oid),
          )
        : [];
    const others = full.filter(({ oid }) => !leaves.has(oid) || unfit.includes(oid));
    if (others.length > 0) await restoreIdentities(db, others);
  } catch (error) {
    if (!isLakeError(error) || db.socket.destroyed) throw error;
    log.warn({}, `A table that is no longer mirrored could not be released yet. ${error.message}`);
  }
}

export async function startReconciliation(
  runtime: Runtime,
  db: Connection,
  source: SourceRecord,
  probe: Probe,
): Promise<Reconciliation> {
  const { config, records, state } = runtime;
  const position = await insertPosition(db);
  await checkObjects(db, source);
  const refreshing = new Set(
    [...records.values()].filter(({ state }) => state.kind !== "streaming").map(({ oid }) => oid),
  );
  const requests = await state.list("request/");
  const signingKey = await readSigningKey(db);
  const choice = await chooseTables(db, config, source, records, false);
  await tidySource(runtime, db, choice);
  return { ...choice, probe, position, signingKey, refreshing, requests };
}

function reconcile(
  { slot }: MirrorTerms,
  commit: PendingCommit,
  reconciliation: Pick<Reconciliation, "refreshing">,
  known: TableRecord,
  { shape, rule, options }: ChosenTable,
): void {
  const record = commit.named(
    commit.setOptions({ ...known, rule }, coverColumns(options, shape, known.options), shape),
    shape,
  );
  commit.apply(record, { kind: "reconciled" });
  if (record.state.kind !== "streaming" || reconciliation.refreshing.has(shape.oid)) return;
  // The commit that judges a reconciliation may bring the announcement of what the reconciliation saw, which is yet to
  // be applied.
  const announced = commit.entries.get(shape.oid)?.findLast((entry) => entry.kind === "shape");
  if (announced && isUnaltered(announced.shape, shape, slot)) return;
  if (isUnaltered(known.shape, shape, slot)) commit.set({ ...record, shape });
  else commit.apply(record, { kind: "needs-refresh", need: UNANNOUNCED, doubtful: true });
}

function arrive(
  { catalog, config }: MirrorTerms,
  commit: PendingCommit,
  { newestOid }: SourceRecord,
  { shape, rule, options }: ChosenTable,
): void {
  const [name, uuid] = [{ schema: shape.schema, name: shape.name }, randomUUID()];
  const location = catalog.newTableLocation(lakeName(destination({ name, options })), uuid);
  const state = arrivingState(config.skipsInitialCopy === true && shape.oid <= newestOid, commit.circumstances);
  commit.set({ oid: shape.oid, name, rule, options, uuid, location, state, shape, tallies: [] });
}

/**
 * Brings the mirror's list of tables in line with the reconciliation. `isOutdated` tells of tables that have changed
 * since.
 */
export function judge(
  runtime: MirrorTerms,
  commit: PendingCommit,
  reconciliation: Choice & Pick<Reconciliation, "refreshing" | "requests">,
  source: SourceRecord,
  isOutdated: (oid: number) => boolean,
): void {
  for (const record of commit.all().filter(({ oid }) => !reconciliation.tables.has(oid) && !isOutdated(oid))) {
    commit.depart(record, { kind: reconciliation.existing.has(record.oid) ? "leave_out_table" : "drop_table" });
  }
  for (const [oid, chosen] of reconciliation.tables) {
    if (isOutdated(oid) || commit.departed.has(oid)) continue;
    const known = commit.get(oid);
    if (known) reconcile(runtime, commit, reconciliation, known, chosen);
    else arrive(runtime, commit, source, chosen);
  }
  for (const { key, value: request } of reconciliation.requests.filter(({ value }) => value.kind === "resync")) {
    for (const record of commit.all().filter(({ oid }) => request.oids?.includes(oid) ?? true)) {
      commit.apply(record, { kind: "resync" });
    }
    commit.state.push(runtime.state.change(key, undefined));
  }
  const updated = {
    ...source,
    bindings: reconciliation.bindings,
    lineage: reconciliation.lineage,
    warnings: reconciliation.warnings,
  };
  if (!isDeepStrictEqual(updated, source)) commit.source = updated;
}
