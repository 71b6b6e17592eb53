import { LakeError } from "../../base/index.js";
import { parseJson, readField, readSchema, readType, type Schema, shape, stringifyJson } from "../../format/index.js";
import type { TableModel, VersionColumn } from "../model/table-model.js";

const { boolean, int32, int64, integer, listOf, mismatch, natural, object, text } = shape;

const FORMAT = 1;

const namedColumn = object({ id: natural, name: text }, { shape: readType, field: readField });

const extent = object({
  attnum: int32,
  baseOid: natural,
  baseModifier: int32,
  integerDigits: natural,
  fractionDigits: natural,
  needsText: boolean,
});

const binding = object(
  {
    mirror: text,
    partitioned: boolean,
    key: listOf(int32),
    columns: listOf(object({ attnum: int32, name: text, fieldId: int32 }, { mask: text })),
  },
  { deletedFlag: int32, leaves: listOf(natural), extents: listOf(extent) },
);

const storedModel = object(
  {
    columns: listOf(object({ field: readField }, { formerFieldIds: listOf(int32), fullType: readType })),
    versions: listOf(
      object(
        {
          timestampMs: natural,
          columns: listOf((value, path) =>
            typeof value === "number" ? natural(value, path) : namedColumn(value, path),
          ),
        },
        { retired: boolean },
      ),
    ),
    schemas: listOf(readSchema),
    branches: listOf(
      object({ name: text, schema: natural, base: natural }, { forkSnapshotId: int64, hasOwnRows: boolean }),
    ),
  },
  {
    mirror: binding,
    formerMirror: binding,
    hold: object({ version: integer(1, 2 ** 31) }, { frozen: readSchema }),
    hidden: listOf(object({ fieldId: int32, standIn: int32 }, { erased: boolean })),
    masks: listOf(object({ fieldId: int32, mask: text })),
  },
);

/** Every metadata file carries it, so whatever repeats is written once. */
export function stringifyModel(model: TableModel): string {
  const schemas = new Map<string, { schema: Schema; index: number }>();
  const pooled = (schema: Schema): number => {
    const key = stringifyJson(schema);
    if (!schemas.has(key)) schemas.set(key, { schema, index: schemas.size });
    return schemas.get(key)!.index;
  };
  const branches = model.branches.map((each) => ({ ...each, schema: pooled(each.schema), base: pooled(each.base) }));
  const brief = (column: VersionColumn): VersionColumn | number =>
    !column.shape && !column.field && model.columns[column.id - 1]!.field.name === column.name ? column.id : column;
  return stringifyJson({
    format: FORMAT,
    columns: model.columns.map(({ field, formerFieldIds, fullType }) => ({
      field,
      formerFieldIds: formerFieldIds.length > 0 ? formerFieldIds : undefined,
      fullType,
    })),
    versions: model.versions.map(({ timestampMs, columns, retired }) => ({
      timestampMs,
      columns: columns.map(brief),
      retired,
    })),
    schemas: [...schemas.values()].map(({ schema }) => schema),
    branches,
    mirror: model.mirror,
    formerMirror: model.formerMirror,
    hold: model.hold,
    hidden: model.hidden,
    masks: model.masks,
  });
}

export function parseModel(json: string, where: string): TableModel {
  const parsed = parseJson(json, where);
  if (object({ format: natural })(parsed, where).format > FORMAT)
    throw new LakeError("failed", `${where} was written by a newer release of Lake`, { fix: "Upgrade Lake." });
  const stored = storedModel(parsed, where);
  const at = <T>(list: readonly T[], index: number): T => {
    if (list[index] === undefined) throw mismatch(`A reference in ${where}`, `below ${list.length}`, index);
    return list[index];
  };
  if (stored.hold) at(stored.versions, stored.hold.version - 1);
  return {
    columns: stored.columns.map((column, index) => ({ formerFieldIds: [], ...column, id: index + 1 })),
    versions: stored.versions.map((version, index) => ({
      ...version,
      version: index + 1,
      columns: version.columns.map((column) => {
        const id = typeof column === "number" ? column : column.id;
        const { name } = at(stored.columns, id - 1).field;
        return typeof column === "number" ? { id, name } : column;
      }),
    })),
    branches: stored.branches.map((branch) => ({
      ...branch,
      schema: at(stored.schemas, branch.schema),
      base: at(stored.schemas, branch.base),
    })),
    ...(stored.mirror && { mirror: stored.mirror }),
    ...(stored.formerMirror && { formerMirror: stored.formerMirror }),
    ...(stored.hold && { hold: stored.hold }),
    ...(stored.hidden && { hidden: stored.hidden }),
    ...(stored.masks && { masks: stored.masks }),
  };
}
