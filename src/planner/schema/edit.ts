import { childFields, type Field, type Schema, withFreshIds } from "../../format/index.js";
import { shownType } from "../engine/duck-types.js";
import { errorAt, textAt } from "../syntax/place.js";
import type { ColumnAction, Name, Position } from "../syntax/statement.js";
import { spell } from "../syntax/tokens.js";
import type { EditContext } from "./edit-context.js";
import {
  allPaths,
  editField,
  editMembers,
  type FieldPath,
  findPath,
  isStruct,
  pathName,
  resolvePath,
} from "./fields.js";
import { notWidening, widened } from "./widen.js";

export interface Edit {
  readonly schema: Schema;
  /** The field that was changed, as it is now, or as it was if it is gone. */
  readonly path: FieldPath;
  readonly verb: string;
  readonly detail: string;
}

type Action<K extends ColumnAction["kind"]> = Extract<ColumnAction, { kind: K }>;

function refuseInsideKey(path: FieldPath, name: Name): void {
  const key = path.findIndex((field, depth) => depth > 0 && field.name === "key" && !isStruct(path[depth - 1]!.type));
  if (key >= 0)
    throw errorAt(name.place, "refused", `The keys of the map ${pathName(path.slice(0, key))} cannot change.`);
}

/** A field that has a name and a position of its own, unlike a list's element or a map's value. */
function namedField({ schema, table }: EditContext, name: Name): FieldPath {
  const path = resolvePath(schema, name, table);
  refuseInsideKey(path, name);
  if (isStruct(path.at(-2)?.type ?? schema)) return path;
  throw errorAt(name.place, "refused", `${pathName(path)} is part of its column's type, and can only be widened.`);
}

/** Names that differ only in case are refused, because Spark and DuckDB cannot tell them apart. */
function refuseTaken({ schema, table }: EditContext, holder: FieldPath, name: Name, ownId?: number): void {
  const wanted = name.parts.at(-1)!.toLowerCase();
  const taken = childFields(holder.at(-1)?.type ?? schema).find(
    (field) => field.name.toLowerCase() === wanted && field.id !== ownId,
  );
  if (taken)
    throw errorAt(name.place, "already-exists", `${table} already has a column ${pathName([...holder, taken])}.`);
}

function placed(
  { table }: EditContext,
  schema: Schema,
  path: FieldPath,
  position: Position,
): { schema: Schema; where: string } {
  const [field, holder] = [path.at(-1)!, path.slice(0, -1)];
  let anchor: Field | undefined;
  if (position !== "first") {
    const { after } = position;
    const parts = after.parts.length === 1 ? [...holder.map((each) => each.name), ...after.parts] : after.parts;
    const found = resolvePath(schema, { ...after, parts }, table);
    anchor = found.at(-1)!;
    if (anchor.id === field.id) throw errorAt(after.place, "invalid", `${pathName(path)} cannot come after itself.`);
    if (found.at(-2)?.id !== holder.at(-1)?.id)
      throw errorAt(after.place, "invalid", `${pathName(path)} can move only among the fields beside it.`);
  }
  const moved = editMembers(schema, holder, (members) => {
    const others = members.filter((member) => member.id !== field.id);
    return others.toSpliced(others.findIndex((member) => member.id === anchor?.id) + 1, 0, field);
  });
  return { schema: moved, where: anchor ? `after ${spell(anchor.name)}` : "first" };
}

function holderOf({ schema, table }: EditContext, name: Name): FieldPath {
  const path = resolvePath(schema, { ...name, parts: name.parts.slice(0, -1) }, table);
  refuseInsideKey(path, name);
  const type = path.at(-1)?.type ?? schema;
  if (isStruct(type)) return path;
  const inner = childFields(type).at(-1);
  if (inner && isStruct(inner.type)) return [...path, inner];
  throw errorAt(name.place, "invalid", `${pathName(path)} is ${shownType(type)}, and only a struct has fields.`);
}

function addColumn(context: EditContext, { column, ifNotExists }: Action<"add-column">): Edit | undefined {
  if (ifNotExists && findPath(context.schema, column.name)) return undefined;
  const holder = holderOf(context, column.name);
  refuseTaken(context, holder, column.name);
  const id = context.lastColumnId + 1;
  const { defaultValue, initialDefaults } = context;
  const field: Field = {
    id,
    name: column.name.parts.at(-1)!,
    required: column.required,
    type: withFreshIds(column.type, id).type,
    ...(column.doc !== undefined && { doc: column.doc }),
    ...(defaultValue !== undefined && initialDefaults && { "initial-default": defaultValue }),
    ...(defaultValue !== undefined && { "write-default": defaultValue }),
  };
  const path = [...holder, field];
  const appended = editMembers(context.schema, holder, (members) => [...members, field]);
  const { schema, where } = column.position
    ? placed(context, appended, path, column.position)
    : { schema: appended, where: "" };
  const words = [
    pathName(path),
    shownType(field.type),
    field.required && "NOT NULL",
    column.default && `DEFAULT ${textAt(column.default)}`,
    where,
  ];
  return { schema, path, verb: "add", detail: words.filter(Boolean).join(" ") };
}

function dropColumn(context: EditContext, { column, ifExists }: Action<"drop-column">): Edit | undefined {
  if (ifExists && !findPath(context.schema, column)) return undefined;
  const path = namedField(context, column);
  const holder = path.slice(0, -1);
  if (childFields(holder.at(-1)?.type ?? context.schema).length === 1) {
    const [what, owner] = holder.length > 0 ? ["field", pathName(holder)] : ["column", context.table];
    throw errorAt(
      column.place,
      "refused",
      `${pathName(path)} is the only ${what} of ${owner}.`,
      `Add another first, or drop ${owner}.`,
    );
  }
  const schema = editMembers(context.schema, holder, (members) =>
    members.filter((field) => field.id !== path.at(-1)!.id),
  );
  const left = new Set(allPaths(schema).map((each) => each.at(-1)!.id));
  if (schema["identifier-field-ids"]?.some((id) => !left.has(id)))
    return {
      schema: { ...schema, "identifier-field-ids": [] },
      path,
      verb: "drop",
      detail: `${pathName(path)}, and with it the primary key`,
    };
  return { schema, path, verb: "drop", detail: pathName(path) };
}

function changed({ schema }: EditContext, path: FieldPath, field: Field, verb: string, detail: string): Edit {
  return { schema: editField(schema, path, () => field), path: path.with(-1, field), verb, detail };
}

function renameColumn(context: EditContext, { column, to }: Action<"rename-column">): Edit | undefined {
  const path = namedField(context, column);
  const field = path.at(-1)!;
  if (to.parts.length > 1 && to.parts.slice(0, -1).join(".") !== column.parts.slice(0, -1).join("."))
    throw errorAt(
      to.place,
      "invalid",
      "A rename cannot move a field to another struct.",
      "If the dot is part of the name, put the name in double quotes.",
    );
  const name = to.parts.at(-1)!;
  if (name === field.name) return undefined;
  refuseTaken(context, path.slice(0, -1), to, field.id);
  return changed(context, path, { ...field, name }, "rename", `${pathName(path)} → ${spell(name)}`);
}

function setType(context: EditContext, { column, type: wanted }: Action<"set-type">): Edit | undefined {
  const path = resolvePath(context.schema, column, context.table);
  refuseInsideKey(path, column);
  const field = path.at(-1)!;
  const type = widened(field.type, wanted);
  if (type === undefined) throw notWidening(context, path, wanted, column.place);
  if (shownType(type) === shownType(field.type)) return undefined;
  return changed(
    context,
    path,
    { ...field, type },
    "widen",
    `${pathName(path)} ${shownType(field.type)} → ${shownType(type)}`,
  );
}

function setRequired(context: EditContext, { column, required }: Action<"set-required">): Edit | undefined {
  const path = resolvePath(context.schema, column, context.table);
  refuseInsideKey(path, column);
  const field = path.at(-1)!;
  if (field.required === required) return undefined;
  if (context.schema["identifier-field-ids"]?.includes(field.id))
    throw errorAt(column.place, "refused", `${pathName(path)} is in the primary key, so it cannot be NULL.`);
  return changed(
    context,
    path,
    { ...field, required },
    required ? "require" : "relax",
    `${pathName(path)} ${required ? "NOT NULL" : "may be NULL"}`,
  );
}

/** The schema after one action, or undefined when it is so already. Whether the rows allow it is the caller's to check. */
export function editSchema(context: EditContext, action: ColumnAction): Edit | undefined {
  switch (action.kind) {
    case "add-column":
      return addColumn(context, action);
    case "drop-column":
      return dropColumn(context, action);
    case "rename-column":
      return renameColumn(context, action);
    case "set-type":
      return setType(context, action);
    case "set-required":
      return setRequired(context, action);
    case "move-column": {
      const path = namedField(context, action.column);
      const { schema, where } = placed(context, context.schema, path, action.position);
      const order = (type: Schema): string =>
        allPaths(type)
          .map((each) => each.at(-1)!.id)
          .join();
      return order(schema) === order(context.schema)
        ? undefined
        : { schema, path, verb: "move", detail: `${pathName(path)} ${where}` };
    }
    case "set-default": {
      const path = namedField(context, action.column);
      const { "write-default": old, ...field } = path.at(-1)!;
      const value = context.defaultValue;
      if (value === old) return undefined;
      const detail = `${pathName(path)} = ${action.default ? textAt(action.default) : "NULL"} in new rows`;
      return changed(
        context,
        path,
        value === undefined ? field : { ...field, "write-default": value },
        "default",
        detail,
      );
    }
    case "set-doc": {
      const path = namedField(context, action.column);
      const { doc, ...field } = path.at(-1)!;
      if (doc === action.doc) return undefined;
      return changed(
        context,
        path,
        action.doc === undefined ? field : { ...field, doc: action.doc },
        "comment",
        pathName(path),
      );
    }
  }
}
