import { LakeError } from "../../base/index.js";
import { displayName, keptFields, type MirrorBinding } from "../../catalog/index.js";
import type { Batch } from "../../columns/index.js";
import { asDecimal, asOptional, currentSchema, type Field, isList, type Type } from "../../format/index.js";
import { type CopiedRows, holds } from "../../postgres/index.js";
import type { Evolution } from "../tables/evolution.js";
import { commonType, convert, MAX_PRECISION } from "../tables/types.js";
import type { ResultShape } from "./result-shape.js";

/** Where a query's columns lie in its table. */
export interface Placement {
  /** For each column. Undefined for one that was dropped in the lake, which stops mirroring it. */
  readonly targets: readonly (Field | undefined)[];
  /** What only the lake has: its own columns, and dropped ones that old versions read. */
  readonly extras: readonly Field[];
  readonly binding: MirrorBinding;
}

function isWidestDecimal(type: Type): boolean {
  return asDecimal(isList(type) ? type.element : type)?.precision === MAX_PRECISION;
}

/** With `keepsRows`, some of the table's rows outlast a change of type, so the new one must hold them too. */
function follow(evolution: Evolution, field: Field, type: Type, keepsRows: boolean): Field {
  if (holds(field.type, type)) return field;
  if (holds(type, field.type)) return evolution.admit(field, type);
  // No decimal holds two of the widest kind. Whether the new one holds the old rows shows when they are converted.
  if (!keepsRows || [field.type, type].every(isWidestDecimal)) return evolution.retype(field, type);
  const rounds = commonType(field.type, type) === "double" && [field.type, type].includes("long");
  return evolution.admit(field, rounds ? "string" : type);
}

/** Evolves the table to the query's columns. They are bound by their names in the query, so changes in the lake last. */
export function place(evolution: Evolution, mirror: string, shape: ResultShape): Placement {
  const { table, name: tableName } = evolution.target;
  const before = table?.model.mirror;
  const bound = new Map(before?.columns.map(({ name, fieldId }) => [name, fieldId]));
  const fieldOf = (id: number | undefined): Field | undefined => evolution.fields.find((field) => field.id === id);
  const names = shape.columns.map(({ source }) => source.name);
  for (const [name, id] of bound) {
    const field = fieldOf(id);
    if (field && !names.includes(name)) evolution.drop(field);
  }
  let previous: Field | undefined;
  const targets = shape.columns.map(({ source: { name }, type }, at) => {
    const isKey = shape.key.includes(at);
    let field = fieldOf(bound.get(name));
    if (!field && bound.has(name) && !isKey) return undefined;
    const namesake = field ? undefined : evolution.find(name);
    if (namesake && before)
      throw new LakeError(
        "failed",
        `The query of ${mirror} has a new column ${name}, but ${displayName(tableName)} has another by that name.`,
        {
          fix: "Rename one of them: in the query with AS, or in the lake with `lake alter`.",
        },
      );
    field ??= namesake ?? evolution.add(name, type, evolution.fields.findIndex(({ id }) => id === previous?.id) + 1);
    previous = evolution.update(
      follow(evolution, field, type, shape.key.length === 0 && shape.watermark !== undefined),
      { required: isKey },
    );
    return previous;
  });
  const stayed = [...bound.keys()].filter((name) => names.includes(name));
  if (names.filter((name) => bound.has(name)).some((name, at) => name !== stayed[at])) {
    const inOrder = targets.filter((field) => field !== undefined);
    evolution.fields = evolution.fields.map((field) => (targets.includes(field) ? inOrder.shift()! : field));
  }
  const key = shape.key.map((at) => targets[at]!);
  const canIdentify = key.every(({ type }) => typeof type === "string" && type !== "float" && type !== "double");
  evolution.identifiers = canIdentify ? key.map(({ id }) => id) : [];
  const columns = names.map((name, at) => ({ attnum: at + 1, name, fieldId: targets[at]?.id ?? bound.get(name)! }));
  const mirrored = new Set([...columns.map(({ fieldId }) => fieldId), ...evolution.successors.map(({ from }) => from)]);
  const stored = table ? [...currentSchema(table.metadata).fields, ...keptFields(table)] : [];
  // Names in one Parquet file must differ, and a dropped column may have a new namesake.
  const extras = stored
    .filter(({ id }) => !mirrored.has(id))
    .map((field) => ({ ...asOptional(field), name: fieldOf(field.id)?.name ?? `${field.name}_${field.id}` }));
  return { targets, extras, binding: { mirror, partitioned: false, key: key.map(({ id }) => id), columns } };
}

/** Rows of the query as the table's fields. */
export function asBatch({ columns, length }: CopiedRows, targets: Placement["targets"]): Batch {
  return {
    fields: targets.filter((field) => field !== undefined),
    columns: targets.flatMap((field, at) => (field ? [convert(columns[at]!.column, field)] : [])),
    length,
  };
}
