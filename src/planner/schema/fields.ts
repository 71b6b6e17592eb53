import { suggestion } from "../../base/index.js";
import { spelledAs } from "../../catalog/index.js";
import { childFields, type Field, type Type, withChildFields } from "../../format/index.js";
import { errorAt } from "../syntax/place.js";
import type { Name } from "../syntax/statement.js";
import { spell } from "../syntax/tokens.js";

export function isStruct(type: Type): boolean {
  return typeof type !== "string" && type.type === "struct";
}

/** A field with the fields that hold it, outermost first. */
export type FieldPath = readonly Field[];

/** Every field at any depth, each before those that it holds. */
export function allPaths(type: Type): FieldPath[] {
  return childFields(type).flatMap((field) => [[field], ...allPaths(field.type).map((inner) => [field, ...inner])]);
}

export function pathById(type: Type, id: number): FieldPath | undefined {
  return allPaths(type).find((path) => path.at(-1)!.id === id);
}

export function pathName(path: FieldPath): string {
  return spell(...path.map((field) => field.name));
}

/** As far as the name leads. `points.x` may stand for `points.element.x`, and likewise for a map's `value`. */
function follow(root: Type, parts: readonly string[]): { path: Field[]; missing: string | undefined } {
  const path: Field[] = [];
  for (const part of parts) {
    let members = childFields(path.at(-1)?.type ?? root);
    const inner = path.length > 0 && !isStruct(path.at(-1)!.type) ? members.at(-1) : undefined;
    if (inner && isStruct(inner.type) && spelledAs(members, part, (field) => field.name).length === 0) {
      path.push(inner);
      members = childFields(inner.type);
    }
    const found = spelledAs(members, part, (field) => field.name);
    if (found.length !== 1) return { path, missing: part };
    path.push(found[0]!);
  }
  return { path, missing: undefined };
}

export function findPath(root: Type, name: Name): FieldPath | undefined {
  const { path, missing } = follow(root, name.parts);
  return missing === undefined ? path : undefined;
}

/** `owner` names the table in the error. */
export function resolvePath(root: Type, name: Name, owner: string): FieldPath {
  const { path, missing } = follow(root, name.parts);
  if (missing === undefined) return path;
  const names = childFields(path.at(-1)?.type ?? root).map((field) => spell(field.name));
  const [holder, noun] = path.length === 0 ? [owner, "column"] : [`${owner}.${pathName(path)}`, "field"];
  const listing = names.length > 0 && names.length <= 12 ? `Its ${noun}s are ${names.join(", ")}.` : undefined;
  throw errorAt(
    name.place,
    "not-found",
    `${holder} has no ${noun} ${spell(missing)}.`,
    suggestion(missing, names) ?? listing,
  );
}

/** The type with the members of the field at `holder`, or its own when that is empty, changed. */
export function editMembers<T extends Type>(
  root: T,
  holder: FieldPath,
  edit: (members: readonly Field[]) => readonly Field[],
): T {
  const [outer, ...rest] = holder;
  if (!outer) return withChildFields(root, edit(childFields(root)));
  const descend = (field: Field): Field =>
    field.id === outer.id ? { ...field, type: editMembers(field.type, rest, edit) } : field;
  return withChildFields(root, childFields(root).map(descend));
}

export function editField<T extends Type>(root: T, path: FieldPath, edit: (field: Field) => Field): T {
  const { id } = path.at(-1)!;
  return editMembers(root, path.slice(0, -1), (members) =>
    members.map((field) => (field.id === id ? edit(field) : field)),
  );
}
