import type { LakeError } from "../../base/index.js";
import { asDecimal, childFields, promotes, type Type, withChildFields } from "../../format/index.js";
import { shownType } from "../engine/duck-types.js";
import { errorAt, type Place } from "../syntax/place.js";
import { spell } from "../syntax/tokens.js";
import type { EditContext } from "./edit-context.js";
import { editField, type FieldPath, isStruct, pathById, pathName } from "./fields.js";

/** `from` with the primitives of `to`, keeping its field IDs. Undefined unless files of `from` can be read as that. */
export function widened(from: Type, to: Type): Type | undefined {
  if (typeof from === "string" || typeof to === "string")
    return typeof from === "string" && typeof to === "string" && promotes(from, to) ? to : undefined;
  const [old, wanted] = [childFields(from), childFields(to)];
  if (from.type !== to.type || old.length !== wanted.length) return undefined;
  const types = old.map((field, index) =>
    field.name.toLowerCase() === wanted[index]!.name.toLowerCase()
      ? widened(field.type, wanted[index]!.type)
      : undefined,
  );
  if (types.includes(undefined)) return undefined;
  return withChildFields(
    from,
    old.map((field, index) => ({ ...field, type: types[index]! })),
  );
}

function narrows(from: Type, to: Type): boolean {
  const [old, wanted] = [asDecimal(from), asDecimal(to)];
  if (old && wanted) return wanted.scale < old.scale || wanted.precision - wanted.scale < old.precision - old.scale;
  return widened(to, from) !== undefined;
}

function throughNewColumn({ table, schema }: EditContext, path: FieldPath, target: string): string {
  const { name, id, required } = path.at(-1)!;
  const [column, holder] = [pathName(path), path.slice(0, -1)];
  const taken = childFields(holder.at(-1)?.type ?? schema).map((field) => field.name.toLowerCase());
  let spare = `${name}_new`;
  while (taken.includes(spare.toLowerCase())) spare += "_new";
  const twin = spell(...holder.map((field) => field.name), spare);
  const loss = schema["identifier-field-ids"]?.includes(id) ? " and end the primary key" : "";
  return [
    `To get there with a new column, give \`lake alter\` these, which commit together${loss}:`,
    `  ALTER TABLE ${table} ADD COLUMN ${twin} ${target} AFTER ${spell(name)};`,
    `  UPDATE ${table} SET ${twin} = CAST(${column} AS ${target});`,
    ...(required ? [`  ALTER TABLE ${table} ALTER COLUMN ${twin} SET NOT NULL;`] : []),
    `  ALTER TABLE ${table} DROP COLUMN ${column};`,
    `  ALTER TABLE ${table} RENAME COLUMN ${twin} TO ${spell(name)};`,
  ].join("\n");
}

function wayTo(context: EditContext, path: FieldPath, to: Type): string {
  // A new column in the place of a mirrored one would keep today's values for ever.
  if (context.mirroredIds?.includes(path[0]!.id))
    return "A mirror fills it, so change its type in the source, or cast it in a view.";
  if (isStruct(path.at(-1)!.type) && isStruct(to))
    return `Change its fields one by one, as in: ALTER TABLE ${context.table} ADD COLUMN ${pathName(path)}.x INTEGER`;
  // UPDATE cannot reach into a list or a map, so the whole of it is cast.
  const depth = path.slice(0, -1).findIndex(({ type }) => !isStruct(type));
  if (depth < 0) return throughNewColumn(context, path, shownType(to));
  const changed = editField(context.schema, path, (field) => ({ ...field, type: to }));
  return throughNewColumn(
    context,
    path.slice(0, depth + 1),
    shownType(pathById(changed, path[depth]!.id)!.at(-1)!.type),
  );
}

/** Says how to reach the type all the same. */
export function notWidening(context: EditContext, path: FieldPath, to: Type, place: Place): LakeError {
  const { type } = path.at(-1)!;
  const [column, target] = [pathName(path), shownType(to)];
  const message = narrows(type, to)
    ? `Cannot narrow ${column} from ${shownType(type)} to ${target}: its values might not fit.`
    : `Cannot change ${column} from ${shownType(type)} to ${target}: only INTEGER to BIGINT, FLOAT to DOUBLE and more digits in a DECIMAL leave the files readable.`;
  return errorAt(place, "refused", message, wayTo(context, path, to));
}
