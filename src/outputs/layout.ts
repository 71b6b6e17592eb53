import { isBlank, type StoredTable, type TableName } from "../catalog/index.js";
import { currentSchema, type Field, type Schema, type Snapshot, snapshotSchema } from "../format/index.js";

/** All that a receiver is told of a table, besides its rows. */
export interface Layout {
  readonly name: TableName;
  readonly fields: readonly Field[];
  /** Field IDs, rising. Empty for a table whose rows no columns tell apart. */
  readonly key: readonly number[];
  readonly mirror?: string | undefined;
}

/** A default becomes text, which reads the same and can cross to another thread. */
function plainField({ id, name, required, type, "initial-default": given }: Field): Field {
  const hasDefault = typeof type === "string" && given !== undefined && given !== null;
  return { id, name, required, type, ...(hasDefault && { "initial-default": String(given) }) };
}

/** Identifier fields come with each schema. Any other key is known only as it is now, or as it last was. */
function keyOf({ metadata, model }: StoredTable, schema: Schema, lastKey: readonly number[]): number[] {
  const identifiers = (of: Schema): readonly number[] => of["identifier-field-ids"] ?? [];
  const { mirror } = model;
  // The key of a partition does not tell its rows from those of the others.
  const bound = mirror ? (mirror.partitioned ? [] : mirror.key) : lastKey;
  const key =
    identifiers(schema).length + identifiers(currentSchema(metadata)).length > 0 ? identifiers(schema) : bound;
  return key.every((id) => schema.fields.some((field) => field.id === id)) ? key.toSorted((a, b) => a - b) : [];
}

/** The table as of one of its snapshots or, without one, as it is now. Its name is always the present one. */
export function layoutOf(table: StoredTable, snapshot: Snapshot | undefined, known: Layout | undefined): Layout {
  const schema = snapshotSchema(table.metadata, snapshot);
  // A table that has left its mirror had it still for the snapshots that are waiting.
  const last = snapshot && known?.mirror !== undefined ? known : undefined;
  // To a receiver that knows a hidden field, its stand-in is no news. The values of both are withheld.
  const asKnown = (field: Field): Field => {
    const hidden = table.model.hidden?.find(({ standIn }) => standIn === field.id);
    const old = known?.fields.find(({ id }) => id === hidden?.fieldId);
    return old ? { ...old, name: field.name } : field;
  };
  const fields = schema.fields.map(plainField).map(asKnown);
  const hasHiddenKey =
    known?.key.some((id) => isBlank(table.model, id)) &&
    known.key.every((id) => fields.some((field) => field.id === id));
  return {
    name: table.name,
    fields,
    key: known && hasHiddenKey ? known.key : keyOf(table, schema, last?.key ?? []),
    mirror: table.model.mirror?.mirror ?? last?.mirror,
  };
}

export function keyFields({ fields, key }: Layout): Field[] {
  return key.map((id) => fields.find((field) => field.id === id)!);
}
