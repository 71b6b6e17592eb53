import { sameJson } from "./json.js";
import { Numbered } from "./numbered.js";
import { numberPartitionFields, withFreePartitionNames } from "./partition-fields.js";
import type { Schema } from "./schema.js";
import { highestFieldId } from "./schema-tree.js";
import { addSnapshot, removeRef, removeSnapshots, setRef, snapshotLogAfter } from "./snapshot-updates.js";
import type { NewPartitionSpec, NewSchema, TableUpdate } from "./table-changes.js";
import {
  FIRST_PARTITION_FIELD_ID,
  type FormatVersion,
  invalid,
  type PartitionSpec,
  type Properties,
  type SortOrder,
  type StatisticsFile,
  type TableMetadata,
  UNSORTED,
} from "./table-metadata.js";
import { checkSchema, checkSpec, whyUnbound } from "./validity.js";

const DEFAULT_PREVIOUS_VERSIONS = 100;
const MOST_PREVIOUS_VERSIONS = 10_000;
const NONE = -2;

export function sameSchema(a: NewSchema, b: NewSchema): boolean {
  const identifiers = (schema: NewSchema): string => String(schema["identifier-field-ids"]?.toSorted() ?? []);
  return a === b || (sameJson(a.fields, b.fields) && identifiers(a) === identifiers(b));
}

export function withoutProperties(properties: Properties, keys: readonly string[]): Properties {
  const removed = new Set(keys);
  return Object.fromEntries(Object.entries(properties).filter(([key]) => !removed.has(key)));
}

function sameFields(a: { fields: unknown }, b: { fields: unknown }): boolean {
  return sameJson(a.fields, b.fields);
}

function without(files: readonly StatisticsFile[] | undefined, snapshotId: bigint): StatisticsFile[] {
  return (files ?? []).filter((file) => file["snapshot-id"] !== snapshotId);
}

/** What a creation starts from. Its format is the first that the updates name, since a later one can only be higher. */
function blankTable(updates: readonly TableUpdate[]): TableMetadata {
  const named = updates.find((update) => update.action === "upgrade-format-version")?.["format-version"];
  return {
    "format-version": named === 1 || named === 3 ? named : 2,
    "table-uuid": "",
    location: "",
    "last-sequence-number": 0,
    "last-updated-ms": 0,
    "last-column-id": 0,
    "current-schema-id": NONE,
    "default-spec-id": NONE,
    "last-partition-id": FIRST_PARTITION_FIELD_ID - 1,
    "default-sort-order-id": UNSORTED["order-id"],
    schemas: [],
    "partition-specs": [],
    "sort-orders": [],
    properties: {},
    snapshots: [],
    refs: {},
    "snapshot-log": [],
    "metadata-log": [],
  };
}

class TableEditor {
  private table: TableMetadata;
  private readonly schemas: Numbered<"schema-id", Schema>;
  private readonly specs: Numbered<"spec-id", PartitionSpec>;
  private readonly orders: Numbered<"order-id", SortOrder>;
  readonly schemasMadeCurrent: Schema[] = [];

  constructor(private readonly base: TableMetadata) {
    this.table = base;
    this.schemas = new Numbered<"schema-id", Schema>("schema", "schema-id", base.schemas, sameSchema);
    this.specs = new Numbered("partition spec", "spec-id", base["partition-specs"], sameFields);
    this.orders = new Numbered("sort order", "order-id", base["sort-orders"], sameFields, 1);
  }

  apply(update: TableUpdate): void {
    this.table = { ...this.table, ...this.changesFor(update) };
  }

  finish(nowMs: number): TableMetadata {
    const { base, table } = this;
    const schema = this.schemas.find(table["current-schema-id"]);
    if (!schema || !table["table-uuid"] || !table.location)
      throw invalid("A new table needs a UUID, a location and a current schema");
    const spec = this.specs.find(table["default-spec-id"]) ?? this.specs.add({ fields: [] }, undefined);
    let order = this.orders.find(table["default-sort-order-id"]) ?? this.unsorted();
    const changed = (key: keyof TableMetadata): boolean => table[key] !== base[key];
    if (changed("current-schema-id") || changed("default-spec-id")) checkSpec(spec, schema);
    const why = changed("current-schema-id") || changed("default-sort-order-id") ? whyUnbound(order, schema) : "";
    if (why && changed("default-sort-order-id")) throw invalid(`The sort order does not fit the schema: ${why}`);
    // An order is only advice to writers, so it does not stand in the way of dropping its column.
    if (why) order = this.unsorted();
    return {
      ...table,
      schemas: this.schemas.items,
      "partition-specs": withFreePartitionNames(this.specs.items, schema),
      "default-spec-id": spec["spec-id"],
      "sort-orders": this.orders.items,
      "default-sort-order-id": order["order-id"],
      "snapshot-log": snapshotLogAfter(base, table, nowMs),
    };
  }

  private changesFor(update: TableUpdate): Partial<TableMetadata> {
    const { table } = this;
    switch (update.action) {
      case "assign-uuid":
        if (table["table-uuid"] && table["table-uuid"].toLowerCase() !== update.uuid.toLowerCase())
          throw invalid("A table's UUID cannot change");
        return { "table-uuid": table["table-uuid"] || update.uuid.toLowerCase() };
      case "upgrade-format-version":
        return this.upgrade(update["format-version"]);
      case "add-schema": {
        checkSchema(update.schema, table["format-version"]);
        this.schemas.add(update.schema, update.schema["schema-id"]);
        const highest = Math.max(highestFieldId(update.schema), update["last-column-id"] ?? 0);
        return { "last-column-id": Math.max(table["last-column-id"], highest) };
      }
      case "set-current-schema": {
        const schema = this.schemas.get(update["schema-id"]);
        if (schema["schema-id"] !== table["current-schema-id"]) this.schemasMadeCurrent.push(schema);
        return { "current-schema-id": schema["schema-id"] };
      }
      case "remove-schemas":
        this.schemas.remove(update["schema-ids"], table["current-schema-id"]);
        return {};
      case "add-spec":
        return this.addSpec(update.spec);
      case "set-default-spec":
        return { "default-spec-id": this.specs.get(update["spec-id"])["spec-id"] };
      case "remove-partition-specs":
        this.specs.remove(update["spec-ids"], table["default-spec-id"]);
        return {};
      case "add-sort-order": {
        const order = update["sort-order"];
        if (order.fields.length === 0) this.unsorted();
        this.orders.add(order, order.fields.length === 0 ? undefined : order["order-id"]);
        return {};
      }
      case "set-default-sort-order":
        if (update["sort-order-id"] === UNSORTED["order-id"]) this.unsorted();
        return { "default-sort-order-id": this.orders.get(update["sort-order-id"])["order-id"] };
      case "add-snapshot": {
        const { snapshot } = update;
        if (snapshot["schema-id"] === undefined) return addSnapshot(table, snapshot);
        return addSnapshot(table, { ...snapshot, "schema-id": this.schemas.resolve(snapshot["schema-id"]) });
      }
      case "set-snapshot-ref": {
        const { action: _, "ref-name": name, ...ref } = update;
        return setRef(table, name, ref);
      }
      case "remove-snapshots":
        return removeSnapshots(table, update["snapshot-ids"]);
      case "remove-snapshot-ref":
        return removeRef(table, update["ref-name"]);
      case "set-location":
        return { location: withoutTrailingSlash(update.location) };
      case "set-properties":
        return { properties: { ...table.properties, ...update.updates } };
      case "remove-properties":
        return { properties: withoutProperties(table.properties, update.removals) };
      case "set-statistics":
        return { statistics: [...without(table.statistics, update.statistics["snapshot-id"]), update.statistics] };
      case "remove-statistics":
        return { statistics: without(table.statistics, update["snapshot-id"]) };
      case "set-partition-statistics": {
        const file = update["partition-statistics"];
        return { "partition-statistics": [...without(table["partition-statistics"], file["snapshot-id"]), file] };
      }
      case "remove-partition-statistics":
        return { "partition-statistics": without(table["partition-statistics"], update["snapshot-id"]) };
      case "add-encryption-key": {
        const [keys, key] = [table["encryption-keys"] ?? [], update["encryption-key"]];
        return keys.some((each) => each["key-id"] === key["key-id"]) ? {} : { "encryption-keys": [...keys, key] };
      }
      case "remove-encryption-key":
        return { "encryption-keys": table["encryption-keys"]?.filter((key) => key["key-id"] !== update["key-id"]) };
    }
  }

  private unsorted(): SortOrder {
    if (!this.orders.find(UNSORTED["order-id"])) this.orders.items = [...this.orders.items, UNSORTED];
    return this.orders.find(UNSORTED["order-id"])!;
  }

  private upgrade(version: number): Partial<TableMetadata> {
    const current = this.table["format-version"];
    if (version < 1 || version > 3) throw invalid(`Format version ${version} is not supported: Lake has 1, 2 and 3`);
    if (version < current) throw invalid(`Cannot downgrade a table from format ${current} to ${version}`);
    const rowIds = version === 3 && { "next-row-id": this.table["next-row-id"] ?? 0 };
    return { "format-version": version as FormatVersion, ...rowIds };
  }

  private addSpec(spec: NewPartitionSpec): Partial<TableMetadata> {
    const { fields, lastId } = numberPartitionFields(
      { ...this.table, "partition-specs": this.specs.items },
      spec.fields,
    );
    this.specs.add({ ...spec, fields }, spec["spec-id"]);
    return { "last-partition-id": lastId };
  }
}

export function withoutTrailingSlash(location: string): string {
  let end = location.length;
  while (location[end - 1] === "/") end--;
  return location.slice(0, end);
}

export interface UpdatedTable {
  readonly metadata: TableMetadata;
  /** In order, the last being the current schema. Empty if that stayed the same throughout. */
  readonly schemasMadeCurrent: readonly Schema[];
}

/** Without a base, the updates create the table. `asNextFile` finishes a commit. */
export function applyTableUpdates(
  base: TableMetadata | undefined,
  updates: readonly TableUpdate[],
  nowMs: number = Date.now(),
): UpdatedTable {
  const editor = new TableEditor(base ?? { ...blankTable(updates), "last-updated-ms": nowMs });
  for (const update of updates) editor.apply(update);
  return { metadata: editor.finish(nowMs), schemasMadeCurrent: editor.schemasMadeCurrent };
}

/** Dates the metadata, and enters the file that it follows in a log of bounded length. */
export function asNextFile(
  metadata: TableMetadata,
  previousLocation: string | undefined,
  nowMs: number,
): TableMetadata {
  const wanted = Number.parseInt(metadata.properties["write.metadata.previous-versions-max"] ?? "", 10);
  const kept = Number.isNaN(wanted) ? DEFAULT_PREVIOUS_VERSIONS : Math.min(Math.max(1, wanted), MOST_PREVIOUS_VERSIONS);
  const previous = previousLocation && {
    "metadata-file": previousLocation,
    "timestamp-ms": metadata["last-updated-ms"],
  };
  const log = [...metadata["metadata-log"], ...(previous ? [previous] : [])]
    .slice(-kept)
    .map((entry) => (entry["timestamp-ms"] > nowMs ? { ...entry, "timestamp-ms": nowMs } : entry));
  return { ...metadata, "last-updated-ms": nowMs, "metadata-log": log };
}
