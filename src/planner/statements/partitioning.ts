import {
  bindTransform,
  currentSchema,
  defaultSpec,
  LAST_ADDED,
  type NewPartitionSpec,
  partitionFieldName,
  type Schema,
  sameTerm,
  type TableMetadata,
} from "../../format/index.js";
import { shownType } from "../engine/duck-types.js";
import { type FieldPath, isStruct, pathById, pathName, resolvePath } from "../schema/fields.js";
import { errorAt, type Place } from "../syntax/place.js";
import type { PartitionTerm } from "../syntax/statement.js";
import type { Amendment } from "../transaction/transaction.js";

type NewField = NewPartitionSpec["fields"][number];

/** As it is written in SQL: `day(placed_at)`, `bucket(16, id)`. */
export function termOf(schema: Schema, field: NewField): string {
  const path = pathById(schema, field["source-id"]);
  const column = path ? pathName(path) : field.name;
  const [transform, size] = field.transform.split(/[[\]]/);
  return transform === "identity" ? column : `${transform}(${size ? `${size}, ` : ""}${column})`;
}

export function partitionField(
  table: string,
  schema: Schema,
  { column, transform, place }: PartitionTerm,
  name?: string,
): NewField {
  const path = resolvePath(schema, column, table);
  const { id, type } = path.at(-1)!;
  const reachable = path.slice(0, -1).every((holder) => isStruct(holder.type));
  if (typeof type !== "string" || !reachable || !bindTransform(transform, type))
    throw errorAt(
      place,
      "invalid",
      `A table cannot be partitioned like this by ${pathName(path)}, which is ${reachable ? shownType(type) : "inside a list or map"}.`,
    );
  return {
    "source-id": id,
    transform,
    name: name ?? partitionFieldName(path.map((field) => field.name).join("."), transform),
  };
}

export function specChange(metadata: TableMetadata, fields: readonly NewField[]): Amendment {
  return {
    requirements: [
      { type: "assert-default-spec-id", "default-spec-id": metadata["default-spec-id"] },
      { type: "assert-last-assigned-partition-id", "last-assigned-partition-id": metadata["last-partition-id"] },
    ],
    updates: [
      { action: "add-spec", spec: { fields } },
      { action: "set-default-spec", "spec-id": LAST_ADDED },
    ],
  };
}

export function addPartitionField(
  table: string,
  metadata: TableMetadata,
  term: PartitionTerm,
  name: string | undefined,
): { amendment: Amendment; term: string } {
  const [schema, { fields }] = [currentSchema(metadata), defaultSpec(metadata)];
  const field = partitionField(table, schema, term, name);
  if (fields.some((old) => sameTerm(old, field)))
    throw errorAt(term.place, "already-exists", `${table} is already partitioned by ${termOf(schema, field)}.`);
  return { amendment: specChange(metadata, [...fields, field]), term: termOf(schema, field) };
}

/** By its term, or by its own name. */
export function dropPartitionField(
  table: string,
  metadata: TableMetadata,
  term: PartitionTerm,
): { amendment: Amendment; term: string } {
  const [schema, { fields }] = [currentSchema(metadata), defaultSpec(metadata)];
  const byName =
    term.transform === "identity" ? fields.find(({ name }) => name === term.column.parts.join(".")) : undefined;
  const wanted = byName ?? partitionField(table, schema, term);
  const field = fields.find((each) => sameTerm(each, wanted));
  if (!field) {
    const fix =
      fields.length > 0 ? `It is partitioned by ${fields.map((each) => termOf(schema, each)).join(", ")}.` : undefined;
    throw errorAt(term.place, "not-found", `${table} is not partitioned by ${termOf(schema, wanted)}.`, fix);
  }
  if (metadata["format-version"] === 1)
    throw errorAt(
      term.place,
      "refused",
      `${table} has format 1, where a partition field cannot be removed.`,
      `ALTER TABLE ${table} SET TBLPROPERTIES ('format-version' = '2')`,
    );
  return {
    amendment: specChange(
      metadata,
      fields.filter((each) => each !== field),
    ),
    term: termOf(schema, field),
  };
}

/** `after` is the schema without the dropped column. */
export function checkNotPartitionedBy(
  table: string,
  metadata: TableMetadata,
  after: Schema,
  dropped: FieldPath,
  place: Place,
): void {
  const before = currentSchema(metadata);
  const field = defaultSpec(metadata).fields.find(
    (each) => pathById(before, each["source-id"]) && !pathById(after, each["source-id"]),
  );
  if (!field || field.transform === "void") return;
  const term = termOf(before, field);
  throw errorAt(
    place,
    "refused",
    `${pathName(dropped)} cannot be dropped while ${table} is partitioned by ${term}.`,
    `First: ALTER TABLE ${table} DROP PARTITION FIELD ${term}`,
  );
}
