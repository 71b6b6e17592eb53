import { asDecimal, type Field, type StructType, typeName } from "./schema.js";
import { allFields, fieldsById, type PlacedField } from "./schema-tree.js";
import type { NewSchema } from "./table-changes.js";
import { type FormatVersion, invalid, type PartitionSpec, type SortOrder } from "./table-metadata.js";

const EARLY_TYPES =
  /^(boolean|int|long|float|double|date|time|timestamp|timestamptz|string|uuid|binary|fixed\[\s*\d{1,9}\s*\])$/;
const FORMAT_3_TYPES = /^(unknown|variant|timestamp_ns|timestamptz_ns|(geometry|geography)(\([^()]*\))?)$/;

function checkType({ field, path }: PlacedField, version: FormatVersion): void {
  if (typeof field.type !== "string" || EARLY_TYPES.test(field.type)) return;
  const problem = (why: string): Error => invalid(`Invalid type for ${path.join(".")}: ${field.type} ${why}`);
  const decimal = asDecimal(field.type);
  if (decimal) {
    if (decimal.precision < 1 || decimal.precision > 38) throw problem("needs a precision from 1 to 38");
    if (decimal.scale > 38) throw problem("needs a scale of at most 38");
  } else if (!FORMAT_3_TYPES.test(field.type)) throw problem("is not an Iceberg type");
  else if (version < 3) throw problem("is not supported until v3");
  else if (field.type === "unknown" && field.required) throw problem("cannot be required");
}

function suitsType(field: Field, value: unknown): boolean {
  if (typeof field.type !== "string") return typeof value === "object";
  if (field.type === "boolean") return typeof value === "boolean";
  if (field.type === "int") return typeof value === "number" && (value | 0) === value;
  if (field.type === "long")
    return Number.isSafeInteger(value) || (typeof value === "bigint" && BigInt.asIntN(64, value) === value);
  if (field.type === "float" || field.type === "double") return Number.isFinite(value);
  return typeof value === "string";
}

function checkDefaults({ field, path }: PlacedField, version: FormatVersion): void {
  for (const value of [field["initial-default"], field["write-default"]])
    if (value !== undefined && value !== null && !suitsType(field, value))
      throw invalid(`The default of ${path.join(".")} is not a value of type ${typeName(field.type)}`);
  if (version < 3 && (field["initial-default"] ?? null) !== null)
    throw invalid(`Invalid initial default for ${path.join(".")}: defaults are not supported until v3`);
}

function checkIdentifier(id: number, placed: PlacedField | undefined): void {
  if (!placed) throw invalid(`The identifier field ${id} is not in the schema`);
  const { type } = placed.field;
  let suits = typeof type === "string" && type !== "float" && type !== "double" && placed.field.required;
  for (let above = placed.parent; above; above = above.parent)
    suits &&= above.field.required && (above.field.type as StructType).type === "struct";
  if (!suits)
    throw invalid(
      `${placed.path.join(".")} cannot be an identifier field`,
      "It must be a required primitive other than float or double, outside any list, map or optional struct.",
    );
}

/** Refuses what would leave an engine unable to open the table. */
export function checkSchema(schema: NewSchema, version: FormatVersion): void {
  const seen = new Map<number, PlacedField>();
  const fields = allFields(schema);
  for (const placed of fields) {
    const twin = seen.get(placed.field.id);
    if (twin) throw invalid(`${twin.path.join(".")} and ${placed.path.join(".")} share the field ID ${twin.field.id}`);
    seen.set(placed.field.id, placed);
    checkType(placed, version);
    checkDefaults(placed, version);
  }
  // Engines look fields up by their dotted paths, in which a column "a.b" is the same as the member b of a.
  const names = new Set<string>();
  for (const name of fields.map(({ path }) => path.join("."))) {
    if (names.has(name)) throw invalid(`The schema has two fields named ${name}`);
    names.add(name);
  }
  for (const id of schema["identifier-field-ids"] ?? []) checkIdentifier(id, seen.get(id));
}

const TRANSFORM_SOURCES: readonly (readonly [transform: RegExp, types: RegExp])[] = [
  [/^identity$/, /^(?!variant|geometry|geography)/],
  [/^bucket\[[1-9]\d{0,8}\]$/, /^(int|long|decimal|date|time|string|uuid|fixed|binary)/],
  [/^truncate\[[1-9]\d{0,8}\]$/, /^(int|long|decimal|string|binary)/],
  [/^(year|month|day)$/, /^(date|timestamp)/],
  [/^hour$/, /^timestamp/],
];

/** Why the partition spec or sort order cannot be used with the schema, if it cannot. */
export function whyUnbound(layout: PartitionSpec | SortOrder, schema: StructType): string | undefined {
  const fields = layout.fields.length > 0 ? fieldsById(schema) : undefined;
  for (const { transform, "source-id": sourceId } of layout.fields) {
    if (transform === "void") continue;
    const source = fields?.get(sourceId);
    if (!source) return `it needs the column with field ID ${sourceId}, which the schema lacks`;
    const types = TRANSFORM_SOURCES.find(([pattern]) => pattern.test(transform))?.[1];
    if (!types) return `${transform} is not a transform`;
    const { type } = source.field;
    if (typeof type !== "string" || !types.test(type))
      return `${transform} does not apply to ${source.path.join(".")}, of type ${typeName(type)}`;
    for (let above = source.parent; above; above = above.parent)
      if ((above.field.type as StructType).type !== "struct") return `${source.path.join(".")} is in a list or map`;
  }
  return undefined;
}

export function checkSpec(spec: PartitionSpec, schema: StructType): void {
  const why = whyUnbound(spec, schema);
  if (why) throw invalid(`The partition spec does not fit the schema: ${why}`);
  const distinct = (key: "name" | "field-id"): boolean =>
    new Set(spec.fields.map((field) => field[key])).size === spec.fields.length;
  if (!distinct("name") || !distinct("field-id") || spec.fields.some((field) => field.name === ""))
    throw invalid("Each field of a partition spec needs a name and an ID of its own");
}
