import type { StructType } from "./schema.js";
import { allFields } from "./schema-tree.js";
import type { NewPartitionSpec } from "./table-changes.js";
import {
  FIRST_PARTITION_FIELD_ID,
  type PartitionField,
  type PartitionSpec,
  type TableMetadata,
} from "./table-metadata.js";

export type PartitionTerm = Pick<PartitionField, "source-id" | "transform">;

export function sameTerm(a: PartitionTerm, b: PartitionTerm): boolean {
  return a["source-id"] === b["source-id"] && a.transform === b.transform;
}

/** A field without an ID gets the one that it had in an earlier spec, as Iceberg asks, or else a new one. */
export function numberPartitionFields(
  table: Pick<TableMetadata, "partition-specs" | "last-partition-id"> | undefined,
  unnumbered: NewPartitionSpec["fields"],
): { fields: PartitionField[]; lastId: number } {
  const earlier = table?.["partition-specs"].flatMap((spec) => spec.fields) ?? [];
  const given = unnumbered.map((field) => field["field-id"] ?? 0);
  let lastId = Math.max(table?.["last-partition-id"] ?? FIRST_PARTITION_FIELD_ID - 1, ...given);
  const fields = unnumbered.map((field) => ({
    ...field,
    "field-id": field["field-id"] ?? earlier.findLast((old) => sameTerm(old, field))?.["field-id"] ?? ++lastId,
  }));
  return { fields, lastId };
}

/**
 * Iceberg's Java library cannot load a table in which a partition field has the name of a column other than its own.
 * Files know the field by its ID, so it is the one to give way.
 */
export function withFreePartitionNames(specs: readonly PartitionSpec[], schema: StructType): readonly PartitionSpec[] {
  const fields = specs.flatMap((spec) => spec.fields);
  const columns = new Map(
    fields.length > 0 ? allFields(schema).map(({ path, field }) => [path.join("."), field.id]) : [],
  );
  const clashes = ({ name, "source-id": id }: PartitionField): boolean => (columns.get(name) ?? id) !== id;
  if (!fields.some(clashes)) return specs;
  const renamed = (field: PartitionField): PartitionField => {
    let name = `${field.name}_${field["field-id"]}`;
    while (columns.has(name) || fields.some((other) => other.name === name)) name += "_";
    return { ...field, name };
  };
  return specs.map((spec) => ({
    ...spec,
    fields: spec.fields.map((field) => (clashes(field) ? renamed(field) : field)),
  }));
}
