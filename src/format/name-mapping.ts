import { LakeError } from "../base/index.js";
import type { Schema, Type } from "./schema.js";
import { childFields } from "./schema-tree.js";
import type { TableMetadata } from "./table-metadata.js";

export const NAME_MAPPING_PROPERTY = "schema.name-mapping.default";

/** An entry of a table's name mapping, which gives IDs to the columns of imported files. */
export interface MappedField {
  readonly "field-id"?: number | undefined;
  readonly names: readonly string[];
  readonly fields?: readonly MappedField[] | undefined;
}

export type NameMapping = readonly MappedField[];

function isMapping(value: unknown): value is NameMapping {
  const isField = (field: MappedField | null): boolean => Array.isArray(field?.names) && isMapping(field.fields ?? []);
  return Array.isArray(value) && value.every(isField);
}

export function nameMappingOf({ properties, location }: TableMetadata): NameMapping | undefined {
  const text = properties[NAME_MAPPING_PROPERTY];
  if (text === undefined) return undefined;
  try {
    const mapping: unknown = JSON.parse(text);
    if (isMapping(mapping)) return mapping;
  } catch {
    // Reported below, like JSON of another shape.
  }
  const message = `The property ${NAME_MAPPING_PROPERTY} of the table at ${location} is not a name mapping`;
  throw new LakeError("invalid", message, { fix: "Set it anew, or unset it." });
}

/**
 * The mapping with every field of the type under its present name too. Where a name maps to another field, `clash` says
 * which of the two gets it: files that were imported with that name depend on the answer.
 */
export function mappingWith(mapping: NameMapping, type: Type, clash: "keep" | "reassign"): NameMapping {
  const members = childFields(type);
  const isTaken = (name: string, id: number | undefined): boolean =>
    members.some((member) => member.name === name && member.id !== id);
  const known = mapping.map((entry) =>
    clash === "keep" ? entry : { ...entry, names: entry.names.filter((name) => !isTaken(name, entry["field-id"])) },
  );
  const added = members
    .filter(({ id }) => !mapping.some((entry) => entry["field-id"] === id))
    .map(({ id }): MappedField => ({ "field-id": id, names: [] }));
  return [...known, ...added].map((entry) => {
    const member = members.find(({ id }) => id === entry["field-id"]);
    if (!member) return entry;
    const isFree = !known.some(({ names }) => names.includes(member.name));
    const fields = mappingWith(entry.fields ?? [], member.type, clash);
    return { ...entry, names: isFree ? [...entry.names, member.name] : entry.names, ...(fields[0] && { fields }) };
  });
}

/**
 * Iceberg keeps only today's mapping. This gives the table with each name at the field that had it in a past schema: the
 * same object, unless a name has passed to another field.
 */
export function withMappingOf(table: TableMetadata, schemas: readonly Schema[], schemaId: number): TableMetadata {
  const today = nameMappingOf(table);
  if (!today) return table;
  const past = schemas.filter((schema) => schema["schema-id"] <= schemaId);
  const [mapping, unchanged] = (["reassign", "keep"] as const).map((clash) =>
    JSON.stringify(past.reduce((earlier, schema) => mappingWith(earlier, schema, clash), today)),
  );
  if (mapping === undefined || mapping === unchanged) return table;
  return { ...table, properties: { ...table.properties, [NAME_MAPPING_PROPERTY]: mapping } };
}
