import { isDeepStrictEqual } from "node:util";
import { type Catalog, isBlank, type ModelColumn, type StoredTable, type TableChange } from "../../catalog/index.js";
import { currentSchema } from "../../format/index.js";
import type { SourceColumn } from "../../postgres/index.js";
import type { MirrorConfig, TableRule } from "../model/api.js";
import { isPlaced } from "../model/table-state.js";
import { coverColumns, hiddenKeyColumn, isExcluded, maskOf, optionsFor, strongestMask } from "../options/hiding.js";
import { isComputed } from "../options/lake-columns.js";
import { bindOptions } from "../options/option-binding.js";
import { type HidingChoice, hidesColumns, type Mask, nameMatches, type TableOptions } from "../options/options.js";
import { TableChooser } from "../options/rules.js";
import { hidingInHistory } from "./histories.js";
import type { SourceRecord, TableRecord } from "./records.js";
import type { LeasedMirror } from "./runtime.js";
import { MirrorState } from "./store.js";

type Treatment = "exclude" | Mask | undefined;

function treatmentOf(source: SourceColumn, { shape, options }: TableRecord): Treatment {
  return isExcluded(shape, source, options) ? "exclude" : maskOf(shape, source, options);
}

/** For a lake column that no source column feeds any more, only the names that it has had tell which it was. */
function treatmentByName(names: readonly string[], record: TableRecord): Treatment {
  const { exclude, masks } = optionsFor(record.shape, record.options);
  const covers = ({ column, name }: HidingChoice): boolean =>
    names.some((each) => each === name || nameMatches(column, each));
  const namesake = record.shape.columns.find(({ name }) => names.includes(name));
  if (exclude.some(covers) || (namesake && treatmentOf(namesake, record) === "exclude")) return "exclude";
  return strongestMask(masks.filter(covers));
}

function exposedFieldsOf(
  { id, field, formerFieldIds }: ModelColumn,
  table: StoredTable,
  record: TableRecord,
): number[] {
  const { metadata, model } = table;
  const { shape, options } = record;
  const binding = (model.mirror ?? model.formerMirror)?.columns.find(({ fieldId }) => fieldId === field.id);
  const isCurrent = currentSchema(metadata).fields.some((each) => each.id === field.id);
  // Until its first copy, the table is still that of a dropped source table, whose attnums mean nothing here.
  const source = isPlaced(record) ? shape.columns.find(({ attnum }) => attnum === binding?.attnum) : undefined;
  if ((isPlaced(record) && isCurrent && !binding) || (binding && isComputed(binding))) return [];
  const versions = model.versions.flatMap(({ columns }) => columns.filter((each) => each.id === id));
  const names = [...versions, ...(binding ? [binding] : [])].map(({ name }) => name);
  const treatment = source ? treatmentOf(source, record) : treatmentByName(names, record);
  if (!treatment) return [];
  // Lake 0.1 kept no record of a dropped field's mask. One that the source dropped while it was masked had that mask.
  const droppedUnder = options.masks.find(
    ({ column, attnum }) =>
      attnum && !shape.columns.some((c) => c.attnum === attnum) && names.some((n) => nameMatches(column, n)),
  );
  const writtenUnder = (fieldId: number): string | undefined =>
    model.masks?.find((each) => each.fieldId === fieldId)?.mask ??
    (fieldId === field.id ? (binding ?? droppedUnder)?.mask : undefined);
  return [...formerFieldIds, field.id].filter((fieldId) => {
    const mask = writtenUnder(fieldId);
    return !isBlank(model, fieldId) && mask !== "redact" && !(treatment === "hash" && mask?.startsWith("hash"));
  });
}

/** The lake table's fields, present or former, that show more than the record's options allow. */
function exposedFields(table: StoredTable, record: TableRecord): number[] {
  return table.model.columns.flatMap((column) => exposedFieldsOf(column, table, record));
}

/** What makes the catalog stop serving the values that these tables' options hide. */
export async function hidingChanges(catalog: Catalog, records: Iterable<TableRecord>): Promise<TableChange[]> {
  const changes: TableChange[] = [];
  for (const record of records) {
    const table = hidesColumns(record.options) ? await catalog.findTableById(record.uuid) : undefined;
    const fieldIds = table ? exposedFields(table, record) : [];
    if (!table || fieldIds.length === 0) continue;
    const { name, uuid } = table;
    changes.push({ name, uuid, requirements: [], updates: [], actions: [{ kind: "hide-fields", fieldIds }] });
    changes.push(...(await hidingInHistory(catalog, uuid, fieldIds)));
  }
  return changes;
}

/** At the start of a session, before any change is read: for an edited config, and for what an earlier release hid. */
export async function concealHidden({ catalog, state, lease }: LeasedMirror): Promise<void> {
  const stored = (await state.tables()).filter(({ options }) => hidesColumns(options));
  const records = stored.map((record) => ({ ...record, options: optionsFor(record.shape, record.options) }));
  const rows = records
    .filter((record, at) => !isDeepStrictEqual(record, stored[at]))
    .map((record) => state.change(`table/${record.oid}`, record));
  const tables = await hidingChanges(catalog, records);
  if (tables.length + rows.length > 0) await catalog.commit({ author: "mirror", tables, state: rows, lease });
}

/**
 * Lake 0.1 knew no twin columns. Gives such a table's options with those that have come since its first version, unless it
 * was mirrored in the clear at first, since nothing tells which columns came after that.
 */
export async function withEarlierTwins(catalog: Catalog, record: TableRecord): Promise<TableOptions | undefined> {
  const { shape, options, uuid } = record;
  const choices = [...options.exclude, ...options.masks];
  if (choices.length === 0 || choices.some(({ after }) => after !== undefined) || !isPlaced(record)) return undefined;
  const table = await catalog.findTableById(uuid);
  if (!table || exposedFields(table, record).length > 0) return undefined;
  const { versions, columns, mirror } = table.model;
  const first = columns.filter(({ id }) => versions[0]?.columns.some((each) => each.id === id));
  const bound = mirror?.columns.filter(({ fieldId }) => first.some(({ field }) => field.id === fieldId)) ?? [];
  const attnums = bound.map(({ attnum }) => attnum).filter((attnum) => attnum <= shape.lastAttnum);
  return coverColumns(options, shape, options, Math.max(0, ...attnums));
}

/** Leaves out the rules that name a table which is not mirrored yet. */
function chooserAmong(
  records: readonly TableRecord[],
  rules: readonly TableRule[],
  source: SourceRecord | undefined,
): TableChooser {
  const [shapes, bindings] = [records.map(({ shape }) => shape), source?.bindings ?? []];
  const isKnown = (rule: TableRule): boolean => {
    try {
      return Boolean(new TableChooser([rule], bindings, shapes));
    } catch {
      return false;
    }
  };
  return new TableChooser(rules.filter(isKnown), bindings, shapes).inherit(source?.lineage ?? []);
}

function mayHideColumns({ tables }: MirrorConfig): boolean {
  return tables.some(({ exclude, columns, mask }) => exclude?.length || columns || mask?.size);
}

/** The tables that show more than the config allows, each with its options as far as they hide columns. */
export async function newlyHidden(
  config: MirrorConfig,
  catalog: Catalog,
): Promise<{ record: TableRecord; options: TableOptions }[]> {
  if (!mayHideColumns(config)) return [];
  const state = new MirrorState(catalog, config.name);
  const records = await state.tables();
  const chooser = chooserAmong(records, config.tables, await state.source());
  const found = [];
  for (const record of records) {
    const { shape, rule } = record;
    const { exclude, masks, only, reveal, maskKeyId } = bindOptions(config, chooser, shape, rule, record, false);
    const options = { ...record.options, exclude, masks, only, reveal, maskKeyId };
    // A config that hides a key is refused.
    if (!hiddenKeyColumn(shape, options) && (await hidingChanges(catalog, [{ ...record, options }])).length > 0)
      found.push({ record, options });
  }
  return found;
}

/**
 * Makes the test for the fields that outputs must leave out: the hidden ones, their stand-ins, and those that the config
 * is about to hide. It goes by the config itself, so the answer is right even before the mirror has taken that on.
 */
export async function withheldFields(
  config: MirrorConfig,
  catalog: Catalog,
): Promise<(table: StoredTable) => number[]> {
  if (!mayHideColumns(config)) return () => [];
  const state = new MirrorState(catalog, config.name);
  const records = new Map((await state.tables()).map((record) => [record.uuid, record]));
  const chooser = chooserAmong([...records.values()], config.tables, await state.source());
  return (table) => {
    const record = records.get(table.uuid);
    if (!record) return [];
    const { shape, rule } = record;
    const options = bindOptions(config, chooser, shape, rule, record, false);
    // Outputs wait until a withheld field has left the table, and one that `dropped_columns: keep` has kept never does.
    const isKept = (id: number): boolean =>
      table.model.mirror?.columns.some((c) => c.fieldId === id && !shape.columns.some((s) => s.attnum === c.attnum)) ===
      true;
    const hidden = (table.model.hidden ?? []).flatMap(({ fieldId, standIn }) =>
      isKept(standIn) ? [fieldId] : [fieldId, standIn],
    );
    return [...hidden, ...exposedFields(table, { ...record, options })];
  };
}
