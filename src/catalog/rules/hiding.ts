import {
  childFields,
  currentSchema,
  defaultSpec,
  type Field,
  findSchema,
  LAST_ADDED,
  type Schema,
  type SortField,
  type TableMetadata,
  type TableUpdate,
  type Type,
  withChildFields,
} from "../../format/index.js";
import type { SchemaChange } from "../model/schema-changes.js";
import {
  type HiddenField,
  type MirrorBinding,
  STAND_IN,
  type TableModel,
  type TableState,
} from "../model/table-model.js";
import { updated, withSchema } from "./branches.js";

function withoutDefaults({ "initial-default": _initial, "write-default": _write, ...field }: Field): Field {
  return field;
}

/** Gives the hidden fields, and the members inside them, IDs that no file has. */
class StandIns {
  private readonly ids = new Map<number, number>();

  constructor(
    private readonly fieldIds: readonly number[],
    public lastId: number,
  ) {}

  hides(id: number): boolean {
    return this.fieldIds.includes(id);
  }

  id(id: number): number {
    return this.hides(id) ? this.freshId(id) : id;
  }

  field(field: Field): Field {
    if (!this.hides(field.id)) return field;
    return { ...withoutDefaults(field), id: this.id(field.id), required: false, type: this.type(field.type) };
  }

  type(type: Type): Type {
    const members = childFields(type).map((member) => ({
      ...withoutDefaults(member),
      id: this.freshId(member.id),
      type: this.type(member.type),
    }));
    return withChildFields(type, members);
  }

  schema(schema: Schema): Schema {
    if (!schema.fields.some(({ id }) => this.hides(id))) return schema;
    const { "identifier-field-ids": key, ...keyless } = schema;
    const fields = schema.fields.map((field) => this.field(field));
    return { ...(key?.some((id) => this.hides(id)) ? keyless : schema), fields };
  }

  binding(binding: MirrorBinding): MirrorBinding {
    const columns = binding.columns.map((column) =>
      this.hides(column.fieldId) ? { ...column, fieldId: this.id(column.fieldId), mask: STAND_IN } : column,
    );
    return { ...binding, key: binding.key.map((id) => this.id(id)), columns };
  }

  private freshId(id: number): number {
    const fresh = this.ids.get(id) ?? ++this.lastId;
    this.ids.set(id, fresh);
    return fresh;
  }
}

/** New files can be neither partitioned nor sorted by a field that the schema lacks. */
function layoutUpdates(metadata: TableMetadata, standIns: StandIns): TableUpdate[] {
  const isHidden = (field: Pick<SortField, "source-id">): boolean => standIns.hides(field["source-id"]);
  const spec = defaultSpec(metadata);
  const order = metadata["sort-orders"].find((each) => each["order-id"] === metadata["default-sort-order-id"]);
  const updates: TableUpdate[] = [];
  if (spec.fields.some(isHidden)) {
    const fields = spec.fields.filter((field) => !isHidden(field));
    updates.push(
      { action: "add-spec", spec: { ...spec, fields } },
      { action: "set-default-spec", "spec-id": LAST_ADDED },
    );
  }
  if (order?.fields.some(isHidden)) {
    const fields = order.fields.filter((field) => !isHidden(field));
    updates.push(
      { action: "add-sort-order", "sort-order": { ...order, fields } },
      { action: "set-default-sort-order", "sort-order-id": LAST_ADDED },
    );
  }
  return updates;
}

function modelWith(model: TableModel, standIns: StandIns, renumbered: (schema: Schema) => Schema): TableModel {
  const { mirror, formerMirror, hold } = model;
  const isHiddenColumn = (id: number): boolean => standIns.hides(model.columns[id - 1]?.field.id ?? -1);
  return {
    ...model,
    columns: model.columns.map(({ field, formerFieldIds, fullType, ...column }) => {
      const ids = [...formerFieldIds, field.id].flatMap((id) => (standIns.hides(id) ? [id, standIns.id(id)] : [id]));
      return {
        ...column,
        field: standIns.field(field),
        formerFieldIds: ids.slice(0, -1),
        ...(fullType && { fullType: standIns.hides(field.id) ? standIns.type(fullType) : fullType }),
      };
    }),
    versions: model.versions.map((version) => ({
      ...version,
      columns: version.columns.map((column) => ({
        ...column,
        ...(column.shape && isHiddenColumn(column.id) && { shape: standIns.type(column.shape) }),
        ...(column.field && { field: standIns.field(column.field) }),
      })),
    })),
    branches: model.branches.map((each) => ({ ...each, schema: renumbered(each.schema), base: renumbered(each.base) })),
    ...(hold?.frozen && { hold: { ...hold, frozen: standIns.schema(hold.frozen) } }),
    ...(mirror && { mirror: standIns.binding(mirror) }),
    ...(formerMirror && { formerMirror: standIns.binding(formerMirror) }),
  };
}

/** Whether the field has been hidden, or stands in for one that has. */
export function isBlank({ hidden = [] }: TableModel, id: number): boolean {
  return hidden.some(({ fieldId, standIn }) => id === fieldId || id === standIn);
}

/** Whether a column takes a new field only because it is hidden, or masked in another way. */
export function isMasking(model: TableModel, change: SchemaChange): boolean {
  if (change.kind !== "retype") return false;
  return isBlank(model, change.was.id) || model.masks?.some(({ fieldId }) => fieldId === change.field.id) === true;
}

/**
 * Puts an optional field that no file has in the place of each of these top-level fields: in the table, its versions,
 * refs and snapshots. Every reader then gets NULL, before any file is rewritten. The old schemas stay, unused, since
 * old partition specs and equality deletes need their types.
 */
export function hideFields(table: TableState, asked: readonly number[], nowMs: number): TableState {
  const fieldIds = [...new Set(asked)].filter((id) => !isBlank(table.model, id));
  if (fieldIds.length === 0) return table;
  let { metadata } = table;
  const standIns = new StandIns(fieldIds, metadata["last-column-id"]);
  const hidden = fieldIds.map((fieldId): HiddenField => ({ fieldId, standIn: standIns.id(fieldId) }));
  const made = new Map<Schema, Schema>();
  const renumbered = (schema: Schema): Schema => {
    let result = made.get(schema) ?? standIns.schema(schema);
    if (result !== schema && !made.has(schema)) [metadata, result] = withSchema(metadata, result, nowMs);
    made.set(schema, result);
    return result;
  };

  const current = renumbered(currentSchema(table.metadata));
  const snapshots = table.metadata.snapshots.map((snapshot) => {
    const written = findSchema(table.metadata, snapshot["schema-id"]);
    return written ? { ...snapshot, "schema-id": renumbered(written)["schema-id"] } : snapshot;
  });
  const model = modelWith(table.model, standIns, renumbered);
  const schemas = metadata.schemas.map((schema) =>
    schema.fields.some(({ id }) => standIns.hides(id))
      ? { ...schema, fields: schema.fields.map((field) => (standIns.hides(field.id) ? withoutDefaults(field) : field)) }
      : schema,
  );
  return updated(
    {
      metadata: { ...metadata, schemas, snapshots, "last-column-id": standIns.lastId },
      model: { ...model, hidden: [...(model.hidden ?? []), ...hidden] },
    },
    [{ action: "set-current-schema", "schema-id": current["schema-id"] }, ...layoutUpdates(metadata, standIns)],
    nowMs,
  );
}

/** Records that no file holds these fields' values any more. */
export function markErased({ metadata, model }: TableState, fieldIds: readonly number[]): TableState {
  const hidden = model.hidden?.map((each) => (fieldIds.includes(each.fieldId) ? { ...each, erased: true } : each));
  return { metadata, model: { ...model, hidden } };
}

/** Remembers how each field was masked, which the binding tells only while the field is mirrored. */
export function withMasks(model: TableModel): TableModel {
  const known = model.masks ?? [];
  const added = (model.mirror?.columns ?? []).flatMap(({ fieldId, mask }) =>
    mask && mask !== STAND_IN && !known.some((each) => each.fieldId === fieldId) ? [{ fieldId, mask }] : [],
  );
  return added.length > 0 ? { ...model, masks: [...known, ...added] } : model;
}
