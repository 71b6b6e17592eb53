import { callOn, guardHistory } from "../../catalog/index.js";
import type { Field } from "../../format/index.js";
import { errorAt, type Place } from "../syntax/place.js";
import { spell } from "../syntax/tokens.js";
import { branchOf, label, type Table } from "../transaction/directory.js";

/** The catalog would refuse it too, but only after the files were written. */
export function refuseOnMirror(table: Table, place: Place): void {
  guardHistory(table.name, table.stored.metadata.properties, "sql");
  const { mirror } = table.stored.model;
  if (!mirror || branchOf(table) !== undefined) return;
  const fix = `Change the source, or try it on a branch: ${callOn(table.name, "create_branch", "experiment")}`;
  throw errorAt(
    place,
    "refused",
    `${label(table.name)} is kept equal to its source by the mirror ${mirror.mirror}, so its rows cannot be changed here.`,
    fix,
  );
}

/**
 * On a mirrored table, only the lake's own columns can be set, and only where a key carries their values through the
 * source's updates.
 */
export function checkMayAssign(table: Table, column: Field, place: Place): void {
  guardHistory(table.name, table.stored.metadata.properties, "sql");
  const { mirror } = table.stored.model;
  if (!mirror || branchOf(table) !== undefined) return;
  const name = spell(column.name);
  if (mirror.columns.some(({ fieldId }) => fieldId === column.id))
    throw errorAt(
      place,
      "refused",
      `The mirror ${mirror.mirror} fills ${name} from the source, so it cannot be set here.`,
      "Only columns that were added in the lake can be.",
    );
  if (mirror.key.length === 0)
    throw errorAt(
      place,
      "refused",
      `The mirrored table ${label(table.name)} has no key, so values in ${name} would be lost when the source changes a row.`,
      "Give the source table a primary key.",
    );
}
