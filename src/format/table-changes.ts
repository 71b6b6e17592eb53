import type { Schema } from "./schema.js";
import type {
  EncryptedKey,
  FormatVersion,
  PartitionField,
  Properties,
  Snapshot,
  SnapshotRef,
  SortField,
  StatisticsFile,
} from "./table-metadata.js";

/** In place of a schema, spec, order or view version ID: the one that this commit added last. */
export const LAST_ADDED = -1;

/** A new schema, spec or order keeps its proposed ID only if that is above all others of the table. */
export type NewSchema = Omit<Schema, "schema-id"> & { readonly "schema-id"?: number };

export interface NewPartitionSpec {
  readonly "spec-id"?: number;
  readonly fields: readonly (Omit<PartitionField, "field-id"> & { readonly "field-id"?: number })[];
}

export interface NewSortOrder {
  readonly "order-id"?: number;
  readonly fields: readonly SortField[];
}

export type TableUpdate =
  | { readonly action: "assign-uuid"; readonly uuid: string }
  | { readonly action: "upgrade-format-version"; readonly "format-version": number }
  | { readonly action: "add-schema"; readonly schema: NewSchema; readonly "last-column-id"?: number }
  | { readonly action: "set-current-schema"; readonly "schema-id": number }
  | { readonly action: "remove-schemas"; readonly "schema-ids": readonly number[] }
  | { readonly action: "add-spec"; readonly spec: NewPartitionSpec }
  | { readonly action: "set-default-spec"; readonly "spec-id": number }
  | { readonly action: "remove-partition-specs"; readonly "spec-ids": readonly number[] }
  | { readonly action: "add-sort-order"; readonly "sort-order": NewSortOrder }
  | { readonly action: "set-default-sort-order"; readonly "sort-order-id": number }
  /** `oldestFile` is Lake's own: the first name among the snapshot's new files. It saves the catalog looking for them. */
  | { readonly action: "add-snapshot"; readonly snapshot: Snapshot; readonly oldestFile?: string | undefined }
  | ({ readonly action: "set-snapshot-ref"; readonly "ref-name": string } & SnapshotRef)
  | { readonly action: "remove-snapshots"; readonly "snapshot-ids": readonly bigint[] }
  | { readonly action: "remove-snapshot-ref"; readonly "ref-name": string }
  | { readonly action: "set-location"; readonly location: string }
  | { readonly action: "set-properties"; readonly updates: Properties }
  | { readonly action: "remove-properties"; readonly removals: readonly string[] }
  | { readonly action: "set-statistics"; readonly statistics: StatisticsFile }
  | { readonly action: "remove-statistics"; readonly "snapshot-id": bigint }
  | { readonly action: "set-partition-statistics"; readonly "partition-statistics": StatisticsFile }
  | { readonly action: "remove-partition-statistics"; readonly "snapshot-id": bigint }
  | { readonly action: "add-encryption-key"; readonly "encryption-key": EncryptedKey }
  | { readonly action: "remove-encryption-key"; readonly "key-id": string };

export type TableRequirement =
  | { readonly type: "assert-create" }
  | { readonly type: "assert-table-uuid"; readonly uuid: string }
  /** With `null`, the ref must not exist. */
  | { readonly type: "assert-ref-snapshot-id"; readonly ref: string; readonly "snapshot-id": bigint | null }
  | { readonly type: "assert-last-assigned-field-id"; readonly "last-assigned-field-id": number }
  | { readonly type: "assert-current-schema-id"; readonly "current-schema-id": number }
  | { readonly type: "assert-last-assigned-partition-id"; readonly "last-assigned-partition-id": number }
  | { readonly type: "assert-default-spec-id"; readonly "default-spec-id": number }
  | { readonly type: "assert-default-sort-order-id"; readonly "default-sort-order-id": number };

export interface NewTable {
  readonly uuid: string;
  readonly location: string;
  readonly schema: NewSchema;
  readonly formatVersion: FormatVersion;
  readonly spec?: NewPartitionSpec | undefined;
  readonly sortOrder?: NewSortOrder | undefined;
  readonly properties?: Properties | undefined;
}

/** With the requirement `assert-create`, these make a table that keeps the schema's field IDs. Its schema ID is 0. */
export function creationUpdates(table: NewTable): TableUpdate[] {
  return [
    { action: "assign-uuid", uuid: table.uuid },
    { action: "upgrade-format-version", "format-version": table.formatVersion },
    { action: "set-location", location: table.location },
    ...schemaUpdates({ ...table.schema, "schema-id": 0 }),
    { action: "add-spec", spec: table.spec ?? { fields: [] } },
    { action: "set-default-spec", "spec-id": LAST_ADDED },
    { action: "add-sort-order", "sort-order": table.sortOrder ?? { fields: [] } },
    { action: "set-default-sort-order", "sort-order-id": LAST_ADDED },
    { action: "set-properties", updates: table.properties ?? {} },
  ];
}

export function schemaUpdates(schema: NewSchema): TableUpdate[] {
  return [
    { action: "add-schema", schema },
    { action: "set-current-schema", "schema-id": LAST_ADDED },
  ];
}
