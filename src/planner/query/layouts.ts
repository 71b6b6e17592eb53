import type { SchemaElement } from "hyparquet";
import { childFields, type Field, type Schema, typeName } from "../../format/index.js";
import { decodingParquet, indexById, type StoredField, storedFields } from "../../parquet/index.js";
import { partitionValueOf, type ScanTask } from "../../reader/index.js";
import { sqlType } from "../engine/duck-types.js";
import type { Engine } from "../engine/engine.js";
import { defaultLiteral, literal } from "../engine/literals.js";
import { isStruct } from "../schema/fields.js";
import { quoteName, quoteString } from "../syntax/tokens.js";
import { casts, converted, type StoredType } from "./conversions.js";

/** How to read some Parquet files as a schema's columns. Files with equal keys can be read together. */
export interface Layout {
  readonly key: string;
  /** A name for each of the files' own columns. */
  readonly aliases: readonly string[];
  /** An expression for each of the schema's fields. */
  readonly columns: readonly string[];
}

/** An element of a file's schema, with the type that DuckDB reads a leaf as. */
type Element = SchemaElement & { readonly readAs: string };

/** DuckDB reads `*`, `?` and `[` in a path as a pattern. */
export function pathList(paths: readonly string[]): string {
  return `[${paths.map((path) => quoteString(path.replace(/[*?[]/g, "[$&]"))).join(", ")}]`;
}

async function readSchemas(engine: Engine, paths: readonly string[]): Promise<Element[][]> {
  const rows = await engine.run(
    `SELECT column_id, name, field_id, type, duckdb_type, num_children, converted_type, repetition_type FROM parquet_schema(${pathList(paths)}) ORDER BY list_position([${paths.map(quoteString)}], file_name), column_id`,
  );
  const schemas: Element[][] = [];
  for (const [index, name, id, type, readAs, childCount, converted_type, repetition_type] of rows) {
    if (index === "0") schemas.push([]);
    const numbers = { field_id: id === null ? undefined : Number(id), num_children: Number(childCount) };
    schemas.at(-1)?.push({ name, type, readAs, converted_type, repetition_type, ...numbers } as Element);
  }
  return schemas;
}

function storedTypeOf({ element }: StoredField): StoredType {
  return { physical: element.type, type: (element as Element).readAs };
}

/** Whether DuckDB's cast, which matches a struct's fields by name, gives the same as matching by ID. */
function castsWhole({ type }: Field, stored: StoredField): boolean {
  if (typeof type === "string") return stored.kind === "leaf" ? casts(storedTypeOf(stored), type) : type === "variant";
  const members = childFields(type);
  if (stored.kind !== type.type || members.length !== stored.children.length) return false;
  return members.every((member, index) => {
    const other = stored.children[index]!;
    const alike = !isStruct(type) || (other.id === member.id && other.element.name === member.name);
    return alike && castsWhole(member, other);
  });
}

/** Fails only a statement that uses the value. */
function refusal({ name, type }: Field, stored: StoredField, value: string): string {
  const held = stored.kind === "leaf" ? storedTypeOf(stored).type : `a ${stored.kind}`;
  const why = type === "timestamptz_ns" ? "DuckDB has no such type" : `a file holds it as ${held}`;
  const message = `Lake cannot read ${name} exactly as ${typeName(type)}: ${why}.\nLeave it out, or use the engine that wrote the table.`;
  return `CAST(CASE WHEN ${value} IS NOT NULL THEN error(${quoteString(message)}) END AS ${sqlType(type)})`;
}

function project(field: Field, stored: StoredField | undefined, value: string): string {
  const { type, id } = field;
  if (!stored) return defaultLiteral(field, "initial-default");
  if (castsWhole(field, stored)) return `CAST(${value} AS ${sqlType(type)})`;
  if (typeof type === "string")
    return (stored.kind === "leaf" && converted(value, storedTypeOf(stored), type)) || refusal(field, stored, value);
  if (stored.kind !== type.type) return refusal(field, stored, value);
  const [first, second] = childFields(type);
  if (type.type === "list")
    return `list_transform(${value}, lambda e${id}: ${project(first!, stored.children[0], `e${id}`)})`;
  if (type.type === "map") {
    const entry = `{key: ${project(first!, stored.children[0], `e${id}.key`)}, value: ${project(second!, stored.children[1], `e${id}.value`)}}`;
    return `map_from_entries(list_transform(map_entries(${value}), lambda e${id}: ${entry}))`;
  }
  const members = type.fields.map((member) => {
    const index = stored.children.findIndex((child) => child.id === member.id);
    return `${quoteName(member.name)} := ${project(member, stored.children[index], `struct_extract_at(${value}, ${index + 1})`)}`;
  });
  return `CASE WHEN ${value} IS NOT NULL THEN struct_pack(${members.join(", ")}) END`;
}

function layoutOf(schema: Schema, { file, imports }: ScanTask, elements: Element[]): Layout {
  const stored = decodingParquet(file.path, () => storedFields(elements, imports.nameMapping));
  const byId = decodingParquet(file.path, () => indexById(stored));
  const columns = schema.fields.map((field) => {
    const own = byId.get(field.id);
    if (own) return project(field, own, `c${stored.indexOf(own)}`);
    // A file that was taken over from Hive leaves out the columns that its folder names.
    const value = partitionValueOf(imports, file, field.id);
    return value === undefined ? defaultLiteral(field, "initial-default") : literal(field.type, value);
  });
  return { key: JSON.stringify([elements, columns]), aliases: stored.map((_, index) => `c${index}`), columns };
}

const FOOTERS_AT_ONCE = 256;

/**
 * A layout for each file, from its footer. DuckDB's own matching by field ID would not do: it goes by name inside a
 * struct, knows no name mapping, and reads a single file on one thread.
 */
export async function readLayouts(
  engine: Engine,
  schema: Schema,
  tasks: readonly ScanTask[],
  paths: readonly string[],
): Promise<Layout[]> {
  const layouts: Layout[] = [];
  for (let start = 0; start < paths.length; start += FOOTERS_AT_ONCE) {
    for (const elements of await readSchemas(engine, paths.slice(start, start + FOOTERS_AT_ONCE)))
      layouts.push(layoutOf(schema, tasks[layouts.length]!, elements));
  }
  return layouts;
}
