import {
  allFields,
  childFields,
  currentSchema,
  type Field,
  fieldsById,
  type Schema,
  type StructType,
  sameJson,
  type Type,
  withChildFields,
} from "../../format/index.js";
import { predecessor, type Successor, sameContainer } from "../model/schema-changes.js";
import type { ModelColumn, SchemaVersion, TableModel, TableState, VersionColumn } from "../model/table-model.js";

function holdsStruct(type: Type): boolean {
  return typeof type !== "string" && (type.type === "struct" || childFields(type).some((f) => holdsStruct(f.type)));
}

/** What engines call the field and all within it, such as `tags.element`. Most of them ignore case. */
function dottedNames(field: Field): string[] {
  return allFields({ type: "struct", fields: [field] }).map(({ path }) => path.join(".").toLowerCase());
}

/** What a version keeps of a type: the names and order in its structs. */
function outline(type: Type | undefined): unknown {
  return type && holdsStruct(type) && childFields(type).map((field) => [field.id, field.name, outline(field.type)]);
}

function sameColumns(a: readonly VersionColumn[], b: readonly VersionColumn[]): boolean {
  const outlines = (columns: readonly VersionColumn[]): unknown =>
    columns.map(({ id, name, shape, field }) => [id, name, outline(shape), field?.id]);
  return sameJson(outlines(a), outlines(b));
}

function withDroppedMembers(type: Type, earlier: Type): Type {
  if (!sameContainer(earlier, type)) return type;
  const old = new Map(childFields(earlier).map((field) => [field.id, field]));
  const kept = childFields(type).map((field) => {
    const was = old.get(field.id);
    old.delete(field.id);
    return was ? { ...field, type: withDroppedMembers(field.type, was.type) } : field;
  });
  return withChildFields(type, [...kept, ...[...old.values()].map((field) => ({ ...field, required: false }))]);
}

function updatedColumn(column: ModelColumn, field: Field): ModelColumn {
  const fullType = withDroppedMembers(field.type, column.fullType ?? column.field.type);
  const formerFieldIds = [...column.formerFieldIds, column.field.id].filter((id) => id !== field.id);
  return { id: column.id, field, formerFieldIds, ...(!sameJson(fullType, field.type) && { fullType }) };
}

/** The versions keep these fields, by the Lake IDs of their columns, where they have not kept an earlier one. */
function keeping(versions: readonly SchemaVersion[], fields: ReadonlyMap<number, Field>): readonly SchemaVersion[] {
  if (fields.size === 0) return versions;
  const kept = (column: VersionColumn): VersionColumn => {
    const field = fields.get(column.id);
    return field && !column.field ? { ...column, field: { ...field, required: false } } : column;
  };
  return versions.map((version) => ({ ...version, columns: version.columns.map(kept) }));
}

/**
 * Takes in a schema that has become current. It starts a version if it adds, drops, renames or moves columns, or gives
 * one a type that is cast back.
 */
export function evolveModel(
  model: TableModel,
  schema: Schema,
  successors: readonly Successor[],
  nowMs: number,
): TableModel {
  const columns = [...model.columns];
  const owners = new Map(columns.flatMap((c) => [c.field.id, ...c.formerFieldIds].map((id) => [id, c] as const)));
  const present = new Set(schema.fields.map((field) => field.id));
  const placed = new Set<ModelColumn>();
  const oldTypes = new Map<number, Field>();
  const layout = schema.fields.map((field): VersionColumn => {
    let owner = owners.get(predecessor(field.id, successors, (id) => owners.has(id)) ?? -1);
    // A schema may hold a field beside its successor. Only one of them can be the column.
    if (owner && (placed.has(owner) || (owner.field.id !== field.id && present.has(owner.field.id)))) owner = undefined;
    if (owner) placed.add(owner);
    if (owner && owner.field.id !== field.id && successors.some((each) => each.to === field.id && each.castsBack))
      oldTypes.set(owner.id, owner.field);
    const id = owner?.id ?? columns.length + 1;
    columns[id - 1] = owner ? updatedColumn(owner, field) : { id, field, formerFieldIds: [] };
    return { id, name: field.name, ...(holdsStruct(field.type) && { shape: field.type }) };
  });
  const versions = keeping(model.versions, oldTypes);
  const latest = versions.at(-1);
  if (latest && sameColumns(latest.columns, layout)) return { ...model, columns };
  const version = { version: (latest?.version ?? 0) + 1, timestampMs: nowMs, columns: layout };
  return { ...model, columns, versions: [...versions, version] };
}

export function latestVersion(model: TableModel): SchemaVersion {
  return model.versions.at(-1)!;
}

export function liveVersions(model: TableModel): SchemaVersion[] {
  return model.versions.filter((version) => !version.retired);
}

/** Every type change so far, from each former field ID to the column's latest. */
export function successorsOf(model: TableModel): Successor[] {
  return model.columns.flatMap(({ field, formerFieldIds }) =>
    formerFieldIds.map((from, index) => ({ from, to: formerFieldIds[index + 1] ?? field.id })),
  );
}

/** Today's types, under the names and order of the shape. */
function shapedAs(type: Type, shape: Type | undefined): Type {
  if (!shape || !sameContainer(shape, type)) return type;
  const members = new Map(childFields(type).map((field) => [field.id, field]));
  const shaped = childFields(shape).flatMap(({ id, name, type: inner }) => {
    const member = members.get(id);
    return member ? [{ ...member, name, type: shapedAs(member.type, inner) }] : [];
  });
  return shaped.length > 0 ? withChildFields(type, shaped) : type;
}

/** Its ID is no stored schema's, so that nobody mistakes it for one. */
function projectedSchema({ metadata }: TableState, fields: readonly Field[]): Schema {
  const struct: StructType = { type: "struct", fields };
  const present = fieldsById(struct);
  const identifiers = currentSchema(metadata)["identifier-field-ids"] ?? [];
  return {
    ...struct,
    "schema-id": metadata.schemas.reduce((id, schema) => Math.max(id, schema["schema-id"] + 1), 0),
    ...(identifiers.length > 0 &&
      identifiers.every((id) => present.has(id)) && { "identifier-field-ids": identifiers }),
  };
}

export function versionSchema(table: TableState, version: SchemaVersion): Schema {
  const current = new Set(latestVersion(table.model).columns.map((column) => column.id));
  const fields = version.columns.map(({ id, name, shape, field: kept }) => {
    if (kept) return { ...kept, name };
    const { field, fullType = field.type } = table.model.columns[id - 1]!;
    return { ...field, name, required: field.required && current.has(id), type: shapedAs(fullType, shape) };
  });
  return projectedSchema(table, fields);
}

/**
 * Every field that a live version needs, in order of first appearance: the schema of `orders_master`, and what a
 * rewrite of files must keep. A dropped field is optional, and yields its name to a later one: `note` becomes `note_v2`
 * after the last version that had it. Columns' old types come last, and are named likewise.
 */
export function masterSchema(table: TableState): Schema {
  const { columns } = table.model;
  const current = fieldsById(currentSchema(table.metadata));
  const lastSeen = new Map<number, number>();
  const oldTypes = new Map<number, Field>();
  for (const { version, columns: members } of liveVersions(table.model)) {
    for (const { id, name, shape = "unknown", field: kept } of members) {
      if (kept) oldTypes.set(kept.id, { ...kept, name });
      for (const { field } of allFields({
        type: "struct",
        fields: [{ ...(kept ?? columns[id - 1]!.field), type: shape }],
      }))
        lastSeen.set(field.id, version);
    }
  }
  const needed = (fields: readonly Field[]): Field[] => {
    const taken = new Set(fields.filter((field) => current.has(field.id)).flatMap(dottedNames));
    const live = fields.filter((field) => current.has(field.id) || lastSeen.has(field.id));
    const named = live.toReversed().map((field) => {
      let { name } = field;
      while (!current.has(field.id) && dottedNames({ ...field, name }).some((each) => taken.has(each)))
        name += `_v${lastSeen.get(field.id)}`;
      for (const each of dottedNames({ ...field, name })) taken.add(each);
      const members = holdsStruct(field.type) && withMembers(field.type);
      return { ...field, name, type: members || field.type };
    });
    return named.reverse();
  };
  const withMembers = (type: Type): Type => {
    const members = childFields(type);
    if ((type as StructType).type === "struct") return withChildFields(type, needed(members));
    return withChildFields(
      type,
      members.map((field) => ({ ...field, type: withMembers(field.type) })),
    );
  };
  const full = columns.map(({ field, fullType = field.type }) => ({
    ...field,
    type: fullType,
    required: field.required && current.has(field.id),
  }));
  return projectedSchema(table, needed([...full, ...oldTypes.values()]));
}

/** The columns that tell the table's rows apart, if any do. A source partition's key holds only within it. */
export function rowKey({ metadata, model }: TableState): Field[] {
  const { fields, "identifier-field-ids": identifiers = [] } = currentSchema(metadata);
  const ids = identifiers.length > 0 || !model.mirror || model.mirror.partitioned ? identifiers : model.mirror.key;
  return fields.filter(({ id }) => ids.includes(id));
}

/** The dropped columns and old types that live versions still read: optional, and named apart from all others. */
export function keptFields(table: TableState): Field[] {
  const current = new Set(currentSchema(table.metadata).fields.map((field) => field.id));
  return masterSchema(table).fields.filter((field) => !current.has(field.id));
}
