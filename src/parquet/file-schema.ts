import type { SchemaElement, SchemaTree } from "hyparquet";
import { getSchemaPath } from "hyparquet/src/schema.js";
import { LakeError } from "../base/index.js";
import type { MappedField } from "../format/index.js";
import { check } from "./damage.js";
import { MAX_NESTING } from "./layout.js";

/** A field as a file stores it. */
export interface StoredField {
  readonly id: number | undefined;
  readonly kind: "leaf" | "list" | "map" | "struct";
  readonly element: SchemaElement;
  /** The index, among a row group's columns, of the first leaf at or under this field. */
  readonly firstLeaf: number;
  /** An entry has a value for this field from this definition level on. */
  readonly definition: number;
  /** An entry has a row for this field, if only a NULL, from this definition level on. */
  readonly presence: number;
  /** An entry with a higher repetition level goes on with the same row. */
  readonly repetition: number;
  readonly children: readonly StoredField[];
}

type Levels = Pick<StoredField, "definition" | "presence" | "repetition">;
type Mapping = readonly MappedField[] | undefined;

function isRepeated(tree: SchemaTree): boolean {
  return tree.element.repetition_type === "REPEATED";
}

function kindOf(tree: SchemaTree): StoredField["kind"] {
  const annotation = tree.element.logical_type?.type ?? tree.element.converted_type;
  if (tree.children.length === 0) return "leaf";
  if (annotation === "LIST") return "list";
  return annotation === "MAP" || annotation === "MAP_KEY_VALUE" ? "map" : "struct";
}

/** Older writers repeat a list's element itself, with no group around it. */
function elementOf(list: SchemaTree): SchemaTree {
  const entry = list.children[0]!;
  const bare = entry.children.length !== 1 || ["array", `${list.element.name}_tuple`].includes(entry.element.name);
  return bare ? { ...entry, element: { ...entry.element, repetition_type: "REQUIRED" } } : entry.children[0]!;
}

/** The top-level fields of a footer's schema. A list's or a map's repeated group is left out. */
export function storedFields(elements: SchemaElement[], nameMapping: Mapping): StoredField[] {
  const root = getSchemaPath(elements, [])[0]!;
  let leafCount = 0;

  function describe(tree: SchemaTree, name: string, above: Levels, mapping: Mapping): StoredField {
    const { element } = tree;
    check(tree.path.length <= MAX_NESTING, `its columns are nested over ${MAX_NESTING} deep`);
    const mapped = mapping?.find((field) => field.names.includes(name));
    const definition = above.definition + Number(element.repetition_type === "OPTIONAL");
    const levels = { ...above, definition };
    const kind = isRepeated(tree) ? "list" : kindOf(tree);
    const own = { id: element.field_id ?? mapped?.["field-id"], kind, element, firstLeaf: leafCount, ...levels };
    if (kind === "leaf") leafCount++;
    if (kind === "leaf" || kind === "struct") return { ...own, children: describeAll(tree, levels, mapped?.fields) };

    // A repeated field outside any list is a required list of itself.
    const items: SchemaTree[] = [];
    if (isRepeated(tree)) items.push({ ...tree, element: { ...element, repetition_type: "REQUIRED" } });
    else {
      check(tree.children.length === 1 && isRepeated(tree.children[0]!), `the ${kind} ${name} repeats nothing`);
      items.push(...(kind === "list" ? [elementOf(tree)] : tree.children[0]!.children));
    }
    const names = kind === "list" ? ["element"] : ["key", "value"];
    check(items.length === names.length, `the map ${name} has no key and value`);
    const inner = { definition: definition + 1, presence: definition + 1, repetition: above.repetition + 1 };
    return { ...own, children: items.map((item, index) => describe(item, names[index]!, inner, mapped?.fields)) };
  }

  function describeAll(group: SchemaTree, levels: Levels, mapping: Mapping): StoredField[] {
    return group.children.map((child) => describe(child, child.element.name, levels, mapping));
  }

  return describeAll(root, { definition: 0, presence: 0, repetition: 0 }, nameMapping);
}

export function indexById(fields: readonly StoredField[]): Map<number, StoredField> {
  const byId = new Map(fields.flatMap((field) => (field.id === undefined ? [] : [[field.id, field] as const])));
  if (byId.size === 0) {
    throw new LakeError("invalid", "its columns have no field IDs", {
      fix: "Set the table's schema.name-mapping.default, or write the file again through an Iceberg engine.",
    });
  }
  return byId;
}
