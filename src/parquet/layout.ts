import type { SchemaElement } from "hyparquet";
import { widthOf } from "../columns/index.js";
import { asDecimal, childFields, type Decimal, type Field, type PrimitiveType, type Type } from "../format/index.js";
import { UnsupportedError } from "./damage.js";

/** Levels are kept in a byte each, and a list takes two. */
export const MAX_NESTING = 100;

/** Where a field goes in a file. Only a leaf has no children. */
export interface Placement {
  readonly field: Field;
  /** The field's full name, for messages. */
  readonly label: string;
  readonly element: SchemaElement;
  readonly path: string[];
  /** The levels of an entry in which this field has a value. */
  readonly definition: number;
  readonly repetition: number;
  /** Undefined for a field of type `unknown`, which files do not store. */
  readonly children: readonly (Placement | undefined)[];
}

export interface Layout {
  readonly placements: readonly (Placement | undefined)[];
  readonly elements: SchemaElement[];
}

type Parent = Pick<Placement, "label" | "path" | "definition" | "repetition">;
type Annotation = Omit<SchemaElement, "name">;

function timestamp(isAdjustedToUTC: boolean, unit: "MICROS" | "NANOS"): Annotation {
  const legacy: Annotation = unit === "MICROS" ? { converted_type: "TIMESTAMP_MICROS" } : {};
  return { type: "INT64", ...legacy, logical_type: { type: "TIMESTAMP", isAdjustedToUTC, unit } };
}

const PRIMITIVES = new Map<PrimitiveType, Annotation>([
  ["boolean", { type: "BOOLEAN" }],
  ["int", { type: "INT32" }],
  ["long", { type: "INT64" }],
  ["float", { type: "FLOAT" }],
  ["double", { type: "DOUBLE" }],
  ["date", { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } }],
  ["time", { type: "INT64", logical_type: { type: "TIME", isAdjustedToUTC: false, unit: "MICROS" } }],
  ["timestamp", timestamp(false, "MICROS")],
  ["timestamptz", timestamp(true, "MICROS")],
  ["timestamp_ns", timestamp(false, "NANOS")],
  ["timestamptz_ns", timestamp(true, "NANOS")],
  ["string", { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } }],
  ["binary", { type: "BYTE_ARRAY" }],
  ["uuid", { type: "FIXED_LEN_BYTE_ARRAY", type_length: 16, logical_type: { type: "UUID" } }],
]);

function decimalAnnotation({ precision, scale }: Decimal): Annotation {
  const storage: Annotation =
    precision > 18
      ? { type: "FIXED_LEN_BYTE_ARRAY", type_length: Math.ceil((precision * Math.log2(10) + 1) / 8) }
      : { type: precision > 9 ? "INT64" : "INT32" };
  const logical_type = { type: "DECIMAL", precision, scale } as const;
  return { ...storage, converted_type: "DECIMAL", precision, scale, logical_type };
}

function annotationOf(type: Type): Annotation | undefined {
  if (typeof type !== "string") {
    if (type.type === "struct") return {};
    const kind = type.type === "list" ? "LIST" : "MAP";
    return { num_children: 1, converted_type: kind, logical_type: { type: kind } };
  }
  const decimal = asDecimal(type);
  if (decimal) return decimalAnnotation(decimal);
  const width = widthOf(type);
  return PRIMITIVES.get(type) ?? (width > 0 ? { type: "FIXED_LEN_BYTE_ARRAY", type_length: width } : undefined);
}

/**
 * Readers go by field ID, but several turn names into dotted paths on the way. So names are escaped as Iceberg's own
 * writers escape them, and differ in more than letter case.
 */
function claimName({ name, id }: Field, taken: Set<string>): string {
  const escaped = name.replace(/[^\p{L}\d_]/gu, (odd) => `_x${odd.codePointAt(0)!.toString(16).toUpperCase()}`);
  let claimed = /^\d|^$/.test(escaped) ? `_${escaped}` : escaped;
  while (taken.has(claimed.toLowerCase())) claimed += `_${id}`;
  taken.add(claimed.toLowerCase());
  return claimed;
}

function refuse(label: string, reason: string): never {
  throw new UnsupportedError(`Cannot write ${label ? `column ${label}` : "a file"}: ${reason}.`);
}

function place(field: Field, name: string, parent: Parent, elements: SchemaElement[]): Placement {
  const { type, required } = field;
  const label = parent.label ? `${parent.label}.${field.name}` : field.name;
  const annotation = annotationOf(type) ?? refuse(label, `the type ${type} is not supported`);
  if (parent.path.length >= MAX_NESTING) refuse(label, `it is nested over ${MAX_NESTING} deep`);
  const repetition_type = required ? "REQUIRED" : "OPTIONAL";
  const element: SchemaElement = { ...annotation, name, field_id: field.id, repetition_type };
  const definition = parent.definition + Number(!required);
  const own = { field, label, element, path: [...parent.path, name], definition, repetition: parent.repetition };
  elements.push(element);
  if (typeof type === "string") return { ...own, children: [] };
  if (type.type === "struct") return { ...own, children: placeGroup(type.fields, element, own, elements) };
  const entry: SchemaElement = { name: type.type === "list" ? "list" : "key_value", repetition_type: "REPEATED" };
  elements.push(entry);
  const inner = { label, path: [...own.path, entry.name], definition: definition + 1, repetition: own.repetition + 1 };
  return { ...own, children: placeGroup(childFields(type), entry, inner, elements) };
}

function placeGroup(
  fields: readonly Field[],
  group: SchemaElement,
  parent: Parent,
  elements: SchemaElement[],
): (Placement | undefined)[] {
  const taken = new Set<string>();
  const children = fields.map((field) =>
    field.type === "unknown" ? undefined : place(field, claimName(field, taken), parent, elements),
  );
  if (taken.size === 0) refuse(parent.label, "it has no field that holds values");
  group.num_children = taken.size;
  return children;
}

export function layOut(fields: readonly Field[]): Layout {
  const root: SchemaElement = { name: "table" };
  const elements = [root];
  const top = { label: "", path: [], definition: 0, repetition: 0 };
  return { placements: placeGroup(fields, root, top, elements), elements };
}
