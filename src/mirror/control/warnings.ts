import { formatBytes } from "../../base/index.js";
import { type Slot, sourceName } from "../../postgres/index.js";
import { type ColumnTally, describeTally } from "../../system-tables/index.js";
import type { MirrorConfig } from "../api.js";
import { isKeyless } from "../options/choice.js";
import type { TableRecord } from "../records.js";

/** Of `max_slot_wal_keep_size`. */
const NEAR_SLOT_LIMIT = 0.75;

export const UNWATCHED =
  "The source has no event trigger of Lake's, so schema changes are found later, and more of them cost a copy. " +
  "`lake doctor --sql` prints the set-up for an administrator.";

function tallyWarnings(table: string, tally: ColumnTally): string[] {
  const quoted = (text: string): string => (/^[\w.]+$/.test(text) ? text : JSON.stringify(text));
  const remedy = `To hold every value, put {from: ${quoted(table)}, types: {${quoted(tally.column)}: string}} under tables:.`;
  return [`${table}.${describeTally(tally)} ${remedy}`];
}

/** What a user should know about a table's definition. */
export function shapeWarnings({ name, shape, options }: Pick<TableRecord, "name" | "shape" | "options">): string[] {
  const table = sourceName(name);
  const why = options.where ? "has a where:" : isKeyless(shape) ? "has no usable key" : undefined;
  return [
    ...(why ? [`${table} ${why}, so it has REPLICA IDENTITY FULL: its updates and deletes log whole rows.`] : []),
    ...shape.columns
      .filter(({ streamed }) => !streamed)
      .map(
        (column) =>
          `${table}.${column.name} is left out: Postgres streams only stored generated columns, from version 18.`,
      ),
  ];
}

export function tableWarnings(record: TableRecord): string[] {
  const table = sourceName(record.name);
  return [
    ...shapeWarnings(record),
    ...(record.warnings ?? []).map((warning) => `${table}: ${warning}`),
    ...record.tallies.flatMap((tally) => tallyWarnings(table, tally)),
  ];
}

export function slotAlarms(config: MirrorConfig, name: string, slot: Slot | undefined): string[] {
  if (!slot || slot.lost)
    return [`The slot ${name} is ${slot ? "lost" : "gone"}, so every table will be copied again.`];
  const { heldBytes, safeBytes } = slot;
  const holds = `The slot ${name} holds ${formatBytes(heldBytes)} of WAL`;
  const remedy = `Let the mirror catch up, end long transactions in the source, or run \`lake teardown ${config.name} --yes\`.`;
  if (safeBytes !== null && heldBytes > NEAR_SLOT_LIMIT * (heldBytes + safeBytes)) {
    return [
      `${holds}, and is lost after ${formatBytes(Math.max(0, safeBytes))} more (max_slot_wal_keep_size). ${remedy}`,
    ];
  }
  return heldBytes > config.slotWarningBytes ? [`${holds}, more than slot_warning. ${remedy}`] : [];
}
