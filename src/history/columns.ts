import type { Field } from "../format/index.js";

/** A history's other fields have the IDs that they have in its table. No table's come this far. */
const FIRST_OWN_ID = 1_000_001;

export const OP: Field = { id: FIRST_OWN_ID, name: "_op", type: "string", required: true };
export const AT: Field = { id: FIRST_OWN_ID + 1, name: "_at", type: "timestamptz", required: true };
/** The time in microseconds, raised where it has to be, so that it rises in the order of the commits. */
export const SEQ: Field = { id: FIRST_OWN_ID + 2, name: "_seq", type: "long", required: true };
export const OWN_FIELDS: readonly Field[] = [OP, AT, SEQ];

export const OPS = ["copy", "insert", "update", "delete"] as const;

/** Those of the IDs that the fields have. A column that has been hidden since is not among them. */
export function fieldsWith(fields: readonly Field[], ids: readonly number[]): Field[] {
  return ids.flatMap((id) => fields.find((field) => field.id === id) ?? []);
}
