import { currentSchema, currentSnapshot, findSchema, findSnapshot, type Snapshot } from "../../format/index.js";
import { evaluate } from "../engine/constants.js";
import { errorAt, type Place } from "../syntax/place.js";
import { type SqlText, sql } from "../syntax/sql-text.js";
import type { Context } from "../transaction/context.js";
import { label, missingRef, onRef, refsOf, type Table } from "../transaction/directory.js";
import type { Travel } from "./references.js";
import type { Source } from "./scan.js";

export function currentRows({ name, stored, metadata }: Table): Source {
  return {
    label: label(name),
    stored,
    metadata,
    schema: currentSchema(metadata),
    snapshot: currentSnapshot(metadata),
  };
}

/** A version's names, with the field that each column had then: one whose type has changed since has another ID now. */
function versionOf(table: Table, snapshot: Snapshot | undefined): Source {
  const now = currentRows(table);
  const { metadata, model } = table.stored;
  const written = findSchema(metadata, findSnapshot(metadata, snapshot?.["snapshot-id"])?.["schema-id"])?.fields ?? [];
  const fields = now.schema.fields.map((field) => {
    const formerIds = model.columns.find((column) => column.field.id === field.id)?.formerFieldIds ?? [];
    const former = written.find(({ id }) => formerIds.includes(id));
    return former ? { ...former, name: field.name } : field;
  });
  return { ...now, snapshot, schema: { ...now.schema, fields } };
}

/** A table's past has the columns of its time. A schema version keeps its own. */
function rowsOf(table: Table, snapshot: Snapshot): Source {
  const now = currentRows(table);
  if (table.projection.kind === "version" || table.projection.kind === "master") return versionOf(table, snapshot);
  const { metadata } = table.stored;
  const stored = findSnapshot(metadata, snapshot["snapshot-id"]) ?? snapshot;
  return { ...now, metadata, snapshot, schema: findSchema(metadata, stored["schema-id"]) ?? now.schema };
}

export function snapshotById({ stored }: Table, id: string, place: Place | undefined): Snapshot {
  const snapshot = /^-?\d+$/.test(id) ? findSnapshot(stored.metadata, BigInt(id)) : undefined;
  if (snapshot) return snapshot;
  const fix = `It may have expired. SELECT * FROM ${label(stored.name)}.snapshots lists those that are left.`;
  throw errorAt(place, "not-found", `${label(stored.name)} has no snapshot ${id}.`, fix);
}

/** The snapshot that was current at the time that the expression gives. Undefined if that is no time. */
export async function snapshotAt(
  context: Context,
  { name, metadata }: Table,
  time: SqlText,
): Promise<Snapshot | undefined> {
  const timeMs = await evaluate(context.engine, sql`epoch_ms(TRY_CAST((${time}) AS TIMESTAMPTZ))`, "long");
  if (timeMs === null) return undefined;
  const log = metadata["snapshot-log"];
  const snapshot = findSnapshot(
    metadata,
    log.findLast((entry) => entry["timestamp-ms"] <= Number(timeMs))?.["snapshot-id"],
  );
  if (snapshot) return snapshot;
  const fix = log[0] && `Its history starts at ${new Date(log[0]["timestamp-ms"]).toISOString()}.`;
  throw errorAt(time.placeOf(0, time.text.length), "not-found", `${label(name)} has no snapshot from that time.`, fix);
}

/** The table as of a ref, a snapshot ID or a time, tried in that order. */
export async function pastRows(context: Context, table: Table, { takes, literal, value }: Travel): Promise<Source> {
  const { stored, projection } = table;
  const place = value.placeOf(0, value.text.length);
  const text = literal ?? String(await evaluate(context.engine, value, "string"));
  if (takes !== "time" && refsOf(stored).has(text)) {
    if (projection.kind === "version" || projection.kind === "master")
      return versionOf(table, currentSnapshot(stored.metadata, text));
    return currentRows(onRef(stored, text));
  }
  if (takes !== "time" && /^-?\d+$/.test(text)) return rowsOf(table, snapshotById(table, text, place));
  const snapshot = takes === "version" ? undefined : await snapshotAt(context, table, value);
  if (snapshot) return rowsOf(table, snapshot);
  if (takes !== "time" && !/^\d+-/.test(text)) throw missingRef(stored, text, place);
  throw errorAt(place, "invalid", `${text} is not a time.`, "Write one as '2026-01-31 09:30:00'.");
}
