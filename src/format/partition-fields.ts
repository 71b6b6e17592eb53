import type { NewPartitionSpec } from "./table-changes.js";
import { FIRST_PARTITION_FIELD_ID, type PartitionField, type TableMetadata } from "./table-metadata.js";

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
