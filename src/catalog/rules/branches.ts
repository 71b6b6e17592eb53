import { LakeError, suggestion } from "../../base/index.js";
import {
  ancestry,
  applyTableUpdates,
  currentSchema,
  currentSnapshot,
  findRef,
  findSchema,
  MAIN_BRANCH,
  type NewSchema,
  type Schema,
  type Snapshot,
  sameSchema,
  type TableMetadata,
  type TableUpdate,
} from "../../format/index.js";
import { type BranchSchema, HOLD_TAG, type TableState } from "../model/table-model.js";
import { replaySchema } from "./replay.js";

export function updated(table: TableState, updates: readonly TableUpdate[], nowMs: number): TableState {
  return { ...table, metadata: applyTableUpdates(table.metadata, updates, nowMs).metadata };
}

export function headOf(metadata: TableMetadata, ref: string): bigint | undefined {
  return findRef(metadata, ref)?.["snapshot-id"];
}

/** The snapshots that lead from one to the other, newest first, or undefined if `to` does not descend from `from`. */
export function snapshotsBetween(
  metadata: TableMetadata,
  from: bigint | undefined,
  to: bigint | undefined,
): Snapshot[] | undefined {
  if (from === to) return [];
  const line = ancestry(metadata, to);
  const first = line.findIndex((snapshot) => snapshot["parent-snapshot-id"] === from);
  return first === -1 ? undefined : line.slice(0, first + 1);
}

export function changesRows(snapshot: Snapshot): boolean {
  return snapshot.summary?.operation !== "replace";
}

function snapshotSchema(metadata: TableMetadata, ref: string): Schema | undefined {
  return findSchema(metadata, currentSnapshot(metadata, ref)?.["schema-id"]);
}

function levelWithMain(metadata: TableMetadata, name: string): BranchSchema {
  const schema = currentSchema(metadata);
  return { name, schema, base: schema, forkSnapshotId: metadata["current-snapshot-id"] };
}

/** What Iceberg's own metadata tells of a ref. */
function fromHistory(metadata: TableMetadata, name: string): BranchSchema {
  const schema = snapshotSchema(metadata, name) ?? currentSchema(metadata);
  const onMain = new Set(ancestry(metadata, metadata["current-snapshot-id"]));
  const line = ancestry(metadata, headOf(metadata, name));
  const forkSnapshotId = line.find((snapshot) => onMain.has(snapshot))?.["snapshot-id"];
  // A tag with rows of its own is on record, so this one is of a part of main that has expired.
  if (forkSnapshotId === undefined && findRef(metadata, name)?.type === "tag")
    return { name, schema, base: schema, forkSnapshotId: headOf(metadata, name), hasOwnRows: false };
  const hasOwnRows = line.some((snapshot) => !onMain.has(snapshot) && changesRows(snapshot));
  return { name, schema, base: schema, forkSnapshotId, hasOwnRows };
}

/** Main, a branch or a tag, with its schema. */
export function findBranch({ metadata, model }: TableState, name: string): BranchSchema | undefined {
  if (name === MAIN_BRANCH) return levelWithMain(metadata, name);
  const recorded = model.branches.find((branch) => branch.name === name);
  return recorded ?? (findRef(metadata, name) && fromHistory(metadata, name));
}

/** Every branch and tag but main, with branches that have no snapshot yet. */
export function refNames({ metadata, model }: TableState): string[] {
  const names = new Set([...Object.keys(metadata.refs), ...model.branches.map((branch) => branch.name)]);
  return [...names].filter((name) => name !== MAIN_BRANCH && name !== HOLD_TAG).sort();
}

export function getBranch(table: TableState, name: string, tableName: string): BranchSchema {
  const branch = findBranch(table, name);
  if (branch) return branch;
  const fix = suggestion(name, [MAIN_BRANCH, ...refNames(table)]);
  throw new LakeError("not-found", `${tableName} has no branch or tag named ${name}`, { fix });
}

/** A branch's schema is among the table's, as its snapshots name it and its field IDs come from the same counter. */
export function withSchema(metadata: TableMetadata, schema: NewSchema, nowMs: number): [TableMetadata, Schema] {
  const stored = (table: TableMetadata): Schema | undefined => table.schemas.find((each) => sameSchema(each, schema));
  const added = { action: "add-schema", schema: { ...schema, "schema-id": undefined } } as const;
  const table = stored(metadata) ? metadata : applyTableUpdates(metadata, [added], nowMs).metadata;
  return [table, stored(table)!];
}

export function withBranch(table: TableState, branch: BranchSchema, nowMs: number): TableState {
  const { name } = branch;
  const [metadata, schema] = withSchema(table.metadata, branch.schema, nowMs);
  const others = table.model.branches.filter((each) => each.name !== name);
  const goesWithoutSaying =
    findRef(metadata, name)?.type === "tag" && snapshotSchema(metadata, name) === schema && !branch.hasOwnRows;
  const branches = goesWithoutSaying ? others : [...others, { ...branch, schema }];
  return { metadata, model: { ...table.model, branches } };
}

/** Whether the branch has changed rows, once its head has moved from `oldHead` to where it is. */
export function hasOwnRowsAfter(metadata: TableMetadata, branch: BranchSchema, oldHead: bigint | undefined): boolean {
  const head = headOf(metadata, branch.name);
  const added = snapshotsBetween(metadata, oldHead, head);
  return added ? branch.hasOwnRows === true || added.some(changesRows) : head !== branch.forkSnapshotId;
}

function afterMove(before: TableState, metadata: TableMetadata, name: string): BranchSchema {
  const [head, oldHead] = [headOf(metadata, name), headOf(before.metadata, name)];
  const staysBranch = [before.metadata, metadata].every((each) => findRef(each, name)?.type !== "tag");
  const old = staysBranch ? findBranch(before, name) : undefined;
  const rebased = (onto: BranchSchema): BranchSchema =>
    old ? { ...onto, schema: replaySchema(old, onto.schema, before.model) } : onto;
  if (head === metadata["current-snapshot-id"]) return rebased(levelWithMain(metadata, name));
  if (!old) {
    const twin = before.model.branches.find((branch) => headOf(before.metadata, branch.name) === head);
    return twin ? { ...twin, name } : fromHistory(metadata, name);
  }
  const moved = { ...old, hasOwnRows: hasOwnRowsAfter(metadata, old, oldHead) };
  const written = snapshotSchema(metadata, name) ?? old.base;
  const isRollback = oldHead !== undefined && snapshotsBetween(metadata, head, oldHead) !== undefined;
  if (isRollback || sameSchema(written, old.schema) || sameSchema(written, old.base)) return moved;
  // Spark writes to a branch with main's schema, so the branch must now read main's types and columns too.
  return rebased({ ...moved, base: written, schema: written });
}

/** Keeps the branch schemas in step with refs that plain Iceberg updates have made, moved or removed. */
export function followRefs(
  before: TableState,
  metadata: TableMetadata,
  removed: ReadonlySet<string>,
  nowMs: number,
): TableState {
  const branches = before.model.branches.filter(
    ({ name }) => findRef(metadata, name) ?? !(removed.has(name) || findRef(before.metadata, name)),
  );
  let table: TableState = { metadata, model: { ...before.model, branches } };
  for (const [name, ref] of Object.entries(metadata.refs)) {
    const old = findRef(before.metadata, name);
    if (name === MAIN_BRANCH || (old?.["snapshot-id"] === ref["snapshot-id"] && old.type === ref.type)) continue;
    table = withBranch(table, afterMove(before, metadata, name), nowMs);
  }
  return table;
}
