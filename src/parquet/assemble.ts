import { LakeError } from "../base/index.js";
import { type Column, childTypes, isNull, take } from "../columns/index.js";
import { childFields, type Field, type Type, typeName } from "../format/index.js";
import { check } from "./damage.js";
import { defaultColumn } from "./defaults.js";
import type { StoredField } from "./file-schema.js";
import { fromPhysical } from "./physical.js";
import type { Leaf } from "./shred.js";

type NestedType = Exclude<Type, string>;

/** The stored field for each of the type's children, where the file has one. */
function matchChildren(field: StoredField, type: NestedType): (StoredField | undefined)[] {
  if (type.type !== "struct") return [...field.children];
  return type.fields.map(({ id }) => field.children.find((child) => child.id === id));
}

function firstLeafOf(field: StoredField): StoredField {
  return field.kind === "leaf" ? field : firstLeafOf(field.children[0]!);
}

/** The leaves that `assemble` needs. A struct whose fields are all new still needs one, to tell where it is NULL. */
export function leavesOf(field: StoredField, type: Type): StoredField[] {
  if (field.kind !== (typeof type === "string" ? "leaf" : type.type)) {
    const stored = field.kind === "leaf" ? "primitive" : field.kind;
    throw new LakeError("invalid", `a ${stored} cannot be read as ${typeName(type)}`);
  }
  if (typeof type === "string") return [field];
  const types = childTypes(type);
  const leaves = matchChildren(field, type).flatMap((child, index) => (child ? leavesOf(child, types[index]!) : []));
  return leaves.length > 0 ? leaves : [firstLeafOf(field)];
}

function spreadValues(field: StoredField, { definitions }: Leaf, values: Column): Column {
  if (!definitions) return values;
  const { definition, presence } = field;
  const rows = new Int32Array(definitions.length);
  let length = 0;
  for (let entry = 0, value = 0; entry < definitions.length; entry++) {
    if (definitions[entry]! >= presence) rows[length++] = definitions[entry] === definition ? value++ : -1;
  }
  return length === values.length ? values : take(values, rows.subarray(0, length));
}

/** A nested field's rows and NULLs, which the levels of any leaf under it give. */
function shapeOf(field: StoredField, leaf: Leaf): Pick<Column, "length" | "nullCount" | "validity" | "offsets"> {
  const { entryCount, definitions, repetitions } = leaf;
  const validity = new Uint8Array((entryCount + 7) >> 3).fill(0xff);
  const offsets = field.kind === "struct" ? undefined : new Int32Array(entryCount + 1);
  let length = 0;
  let nullCount = 0;
  let itemCount = 0;
  for (let entry = 0; entry < entryCount; entry++) {
    const definition = definitions ? definitions[entry]! : 0xff;
    const repetition = repetitions ? repetitions[entry]! : 0;
    if (definition < field.presence) continue;
    if (repetition <= field.repetition) {
      if (definition < field.definition) {
        validity[length >> 3]! &= ~(1 << (length & 7));
        nullCount++;
      }
      length++;
    }
    if (!offsets) continue;
    if (definition > field.definition && repetition <= field.repetition + 1) itemCount++;
    offsets[length] = itemCount;
  }
  check(!offsets || offsets[0] === 0, "it starts in the middle of a row");
  return {
    length,
    nullCount,
    validity: nullCount > 0 ? validity.subarray(0, (length + 7) >> 3) : undefined,
    offsets: offsets?.subarray(0, length + 1),
  };
}

/** A member that a struct gained after the file was written has its default, wherever the struct is not NULL. */
function missingMember(member: Field, struct: Column): Column {
  const rows = Int32Array.from({ length: struct.length }, (_, row) => (isNull(struct, row) ? -1 : 0));
  return take(defaultColumn(member, 1), rows);
}

export function assemble(field: StoredField, type: Type, leaves: ReadonlyMap<StoredField, Leaf>): Column {
  const leaf = leaves.get(leavesOf(field, type)[0]!)!;
  if (typeof type === "string") return spreadValues(field, leaf, fromPhysical(leaf.values, field.element, type));
  const column = { type, ...shapeOf(field, leaf), values: new Uint8Array(0), children: [] };
  const childLength = column.offsets?.[column.length] ?? column.length;
  const stored = matchChildren(field, type);
  const children = childFields(type).map((member, index) =>
    stored[index] ? assemble(stored[index], member.type, leaves) : missingMember(member, column),
  );
  check(
    children.every((child) => child.length === childLength),
    "its nested columns differ in length",
  );
  return { ...column, children };
}
