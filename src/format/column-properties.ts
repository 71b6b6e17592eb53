import { mappingWith, NAME_MAPPING_PROPERTY, nameMappingOf } from "./name-mapping.js";
import type { Schema } from "./schema.js";
import { allFields, fieldsById } from "./schema-tree.js";
import { currentSchema, type Properties, type TableMetadata } from "./table-metadata.js";

const METRICS_PREFIX = "write.metadata.metrics.";

/** Properties that end in a column's name. */
const COLUMN_PREFIXES = [
  `${METRICS_PREFIX}column.`,
  "write.parquet.bloom-filter-enabled.column.",
  "write.parquet.bloom-filter-fpp.column.",
  "write.parquet.stats-enabled.column.",
];

/** What a manifest may say of a column: nothing, its counts, or also bounds of at most this length. */
export type MetricsMode = "none" | "counts" | number;

function parseMode(text: string | undefined): MetricsMode | undefined {
  const mode = text?.trim().toLowerCase() ?? "";
  if (mode === "none" || mode === "counts") return mode;
  const length = /^truncate\(([1-9]\d*)\)$/.exec(mode)?.[1];
  return mode === "full" ? Number.POSITIVE_INFINITY : length === undefined ? undefined : Number(length);
}

/** The mode of each of the schema's fields, by ID. Undefined where the properties say nothing of metrics. */
export function metricsModes(properties: Properties, schema: Schema): ReadonlyMap<number, MetricsMode> | undefined {
  if (!Object.keys(properties).some((key) => key.startsWith(METRICS_PREFIX))) return undefined;
  const given = parseMode(properties[`${METRICS_PREFIX}default`]);
  const inferred = Number(properties[`${METRICS_PREFIX}max-inferred-column-defaults`] ?? Number.POSITIVE_INFINITY);
  const byId = new Map<number, MetricsMode>();
  for (const { field, path, parent } of allFields(schema)) {
    const own = parseMode(properties[`${METRICS_PREFIX}column.${path.join(".")}`]);
    const unset = schema.fields.indexOf(field) >= inferred ? "none" : Number.POSITIVE_INFINITY;
    byId.set(field.id, own ?? (parent && byId.get(parent.field.id)) ?? given ?? unset);
  }
  return byId;
}

/**
 * The table's properties, with those that name columns brought to its current schema. One that has changed since
 * `before` is left as it is: Java's and Python's libraries do this themselves.
 */
export function propertiesAfter(before: TableMetadata, table: TableMetadata): Properties {
  const schema = currentSchema(table);
  const present = fieldsById(schema);
  const nameNow = new Map(
    allFields(currentSchema(before)).map(({ field, path }) => [path.join("."), present.get(field.id)?.path.join(".")]),
  );
  const isChanged = (prefix: string): boolean =>
    Object.keys({ ...before.properties, ...table.properties }).some(
      (key) => key.startsWith(prefix) && before.properties[key] !== table.properties[key],
    );
  const entries = Object.entries(table.properties).flatMap(([key, value]): [string, string][] => {
    const prefix = COLUMN_PREFIXES.find((each) => key.startsWith(each));
    if (!prefix || isChanged(prefix) || !nameNow.has(key.slice(prefix.length))) return [[key, value]];
    const name = nameNow.get(key.slice(prefix.length));
    return name === undefined ? [] : [[prefix + name, value]];
  });
  const mapping = nameMappingOf(table);
  if (mapping) entries.push([NAME_MAPPING_PROPERTY, JSON.stringify(mappingWith(mapping, schema, "keep"))]);
  return Object.fromEntries(entries);
}
