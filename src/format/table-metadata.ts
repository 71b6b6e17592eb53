import { invariant, LakeError } from "../base/index.js";
import type { Schema } from "./schema.js";

export type FormatVersion = 1 | 2 | 3;
export type Properties = Readonly<Record<string, string>>;

export const MAIN_BRANCH = "main";
export const FIRST_PARTITION_FIELD_ID = 1000;
export const UNSORTED: SortOrder = { "order-id": 0, fields: [] };

export interface PartitionField {
  readonly "source-id": number;
  readonly "field-id": number;
  readonly name: string;
  /** `identity`, `bucket[16]`, `truncate[4]`, `year`, `month`, `day`, `hour` or `void`. */
  readonly transform: string;
}

export interface PartitionSpec {
  readonly "spec-id": number;
  readonly fields: readonly PartitionField[];
}

export interface SortField {
  readonly "source-id": number;
  readonly transform: string;
  readonly direction: "asc" | "desc";
  readonly "null-order": "nulls-first" | "nulls-last";
}

export interface SortOrder {
  readonly "order-id": number;
  readonly fields: readonly SortField[];
}

export type Operation = "append" | "replace" | "overwrite" | "delete";

export interface Snapshot {
  readonly "snapshot-id": bigint;
  readonly "parent-snapshot-id"?: bigint;
  /** Absent in format 1, where it counts as 0. */
  readonly "sequence-number"?: number;
  readonly "timestamp-ms": number;
  /** Only a snapshot of format 1 may lack it, and then has `manifests`. */
  readonly "manifest-list"?: string;
  readonly manifests?: readonly string[];
  readonly summary?: Properties & { readonly operation?: Operation };
  readonly "schema-id"?: number;
  readonly "first-row-id"?: number;
  readonly "added-rows"?: number;
  readonly "key-id"?: string;
}

export interface SnapshotRef {
  readonly type: "branch" | "tag";
  readonly "snapshot-id": bigint;
  /** Java writes "forever" as 2^63 - 1, which only a bigint holds. */
  readonly "max-ref-age-ms"?: number | bigint;
  readonly "max-snapshot-age-ms"?: number | bigint;
  readonly "min-snapshots-to-keep"?: number;
}

export interface SnapshotLogEntry {
  readonly "snapshot-id": bigint;
  readonly "timestamp-ms": number;
}

export interface MetadataLogEntry {
  readonly "metadata-file": string;
  readonly "timestamp-ms": number;
}

export interface StatisticsFile {
  readonly "snapshot-id": bigint;
  readonly "statistics-path": string;
  readonly "file-size-in-bytes": number;
}

export interface EncryptedKey {
  readonly "key-id": string;
  readonly "encrypted-key-metadata": string;
}

/** One shape for formats 1 to 3. Fields that Lake does not know stay on the objects, and are written back. */
export interface TableMetadata {
  readonly "format-version": FormatVersion;
  readonly "table-uuid": string;
  readonly location: string;
  readonly "last-sequence-number": number;
  readonly "last-updated-ms": number;
  readonly "last-column-id": number;
  readonly schemas: readonly Schema[];
  readonly "current-schema-id": number;
  readonly "partition-specs": readonly PartitionSpec[];
  readonly "default-spec-id": number;
  readonly "last-partition-id": number;
  readonly "sort-orders": readonly SortOrder[];
  readonly "default-sort-order-id": number;
  readonly properties: Properties;
  /** Absent while the main branch has no snapshot. */
  readonly "current-snapshot-id"?: bigint;
  readonly snapshots: readonly Snapshot[];
  /** Names are users' text: look them up with `findRef`. */
  readonly refs: Readonly<Record<string, SnapshotRef>>;
  readonly "snapshot-log": readonly SnapshotLogEntry[];
  readonly "metadata-log": readonly MetadataLogEntry[];
  readonly statistics?: readonly StatisticsFile[];
  readonly "partition-statistics"?: readonly StatisticsFile[];
  /** Format 3 only. */
  readonly "next-row-id"?: number;
  readonly "encryption-keys"?: readonly EncryptedKey[];
}

export function findSchema(metadata: TableMetadata, schemaId: number | undefined): Schema | undefined {
  return metadata.schemas.findLast((schema) => schema["schema-id"] === schemaId);
}

export function currentSchema(metadata: TableMetadata): Schema {
  const schema = findSchema(metadata, metadata["current-schema-id"]);
  invariant(schema, "a table has its current schema");
  return schema;
}

/** The schema that a snapshot was written with, or the current one if the table does not say which. */
export function snapshotSchema(metadata: TableMetadata, snapshot: Snapshot | undefined): Schema {
  return findSchema(metadata, snapshot?.["schema-id"]) ?? currentSchema(metadata);
}

export function defaultSpec(metadata: TableMetadata): PartitionSpec {
  const spec = metadata["partition-specs"].find((each) => each["spec-id"] === metadata["default-spec-id"]);
  invariant(spec, "a table has its default partition spec");
  return spec;
}

export function findRef(metadata: TableMetadata, name: string): SnapshotRef | undefined {
  return Object.hasOwn(metadata.refs, name) ? metadata.refs[name] : undefined;
}

export function findSnapshot(metadata: TableMetadata, snapshotId: bigint | undefined): Snapshot | undefined {
  if (snapshotId === undefined) return undefined;
  return metadata.snapshots.findLast((snapshot) => snapshot["snapshot-id"] === snapshotId);
}

/** Undefined when the ref does not exist, as the main branch does not before the first write. */
export function currentSnapshot(metadata: TableMetadata, ref: string = MAIN_BRANCH): Snapshot | undefined {
  return findSnapshot(metadata, findRef(metadata, ref)?.["snapshot-id"]);
}

/** The snapshot, its parent, and so on, for as long as they have not expired. */
export function ancestry(metadata: TableMetadata, snapshotId: bigint | undefined): Snapshot[] {
  const unseen = new Map(metadata.snapshots.map((snapshot) => [snapshot["snapshot-id"], snapshot]));
  const line: Snapshot[] = [];
  for (let id = snapshotId; id !== undefined && unseen.has(id); id = line.at(-1)!["parent-snapshot-id"]) {
    line.push(unseen.get(id)!);
    unseen.delete(id);
  }
  return line;
}

/** Random, positive and of 63 bits. */
export function newSnapshotId(): bigint {
  return crypto.getRandomValues(new BigUint64Array(1))[0]! >> 1n || 1n;
}

export function invalid(message: string, fix?: string): LakeError {
  return new LakeError("invalid", message, { fix });
}
