import { LakeError } from "../../base/index.js";
import {
  currentSchema,
  findRef,
  MAIN_BRANCH,
  type Schema,
  sameSchema,
  schemaUpdates,
  type TableUpdate,
} from "../../format/index.js";
import type { TableAction } from "../model/commit.js";
import { callOn, type TableName } from "../model/names.js";
import { describeChange, schemaChanges } from "../model/schema-changes.js";
import { type BranchSchema, HOLD_TAG, type TableState } from "../model/table-model.js";
import { changesRows, findBranch, getBranch, headOf, snapshotsBetween, updated, withBranch } from "./branches.js";
import { hideFields, isMasking, markErased } from "./hiding.js";
import { replaySchema } from "./replay.js";
import { latestVersion, successorsOf } from "./versions.js";

export interface ActionContext {
  readonly name: TableName;
  /** For messages. */
  readonly tableName: string;
  readonly nowMs: number;
}

/** Keeps the ref's retention. Without a snapshot there is nothing to point at. */
export function refUpdates(
  { metadata }: TableState,
  name: string,
  snapshotId: bigint | undefined,
  type: "branch" | "tag" = "branch",
): TableUpdate[] {
  if (snapshotId === undefined) return [{ action: "remove-snapshot-ref", "ref-name": name }];
  return [
    { ...findRef(metadata, name), action: "set-snapshot-ref", "ref-name": name, type, "snapshot-id": snapshotId },
  ];
}

function currentSchemaUpdates(table: TableState, schema: Schema): TableUpdate[] {
  return sameSchema(schema, currentSchema(table.metadata)) ? [] : schemaUpdates({ ...schema, "schema-id": undefined });
}

function createRef(
  table: TableState,
  action: TableAction & { kind: "create-ref" },
  context: ActionContext,
): TableState {
  const { name, type, from = MAIN_BRANCH } = action;
  const source = getBranch(table, from, context.tableName);
  const head = headOf(table.metadata, from);
  if (name === "" || name === HOLD_TAG) throw new LakeError("invalid", `"${name}" cannot name a branch or tag`);
  if (findBranch(table, name))
    throw new LakeError("already-exists", `${context.tableName} already has a branch or tag named ${name}`);
  if (type === "tag" && head === undefined)
    throw new LakeError("refused", `${context.tableName} has no snapshot to tag yet`, { fix: "Write to it first." });
  const withRef = updated(table, refUpdates(table, name, head, type), context.nowMs);
  return withBranch(withRef, { ...source, name }, context.nowMs);
}

function diverged(branch: string, { tableName }: ActionContext, why: string): LakeError {
  return new LakeError("refused", `The branch ${branch} of ${tableName} has changed rows, and ${why}`, {
    fix: "Start a new branch, and repeat the changes there.",
  });
}

/** Whether main can take the branch's snapshot, and lose nothing. */
function canTakeRows({ metadata }: TableState, branch: BranchSchema): boolean {
  const main = metadata["current-snapshot-id"];
  if (snapshotsBetween(metadata, main, headOf(metadata, branch.name))) return true;
  if (!branch.hasOwnRows) return false;
  if (main === branch.forkSnapshotId) return true;
  // Background compaction alone must not stand in the way. Its work is lost, and done again later.
  const sinceFork = snapshotsBetween(metadata, branch.forkSnapshotId, main);
  return sinceFork?.some(changesRows) === false && sameSchema(branch.base, currentSchema(metadata));
}

/** Brings the branch's schema changes to main, whose snapshot is already the right one. The two are then level. */
export function promoteSchema(table: TableState, branch: BranchSchema, { nowMs }: ActionContext): TableState {
  const schema = replaySchema(branch, currentSchema(table.metadata), table.model);
  const promoted = updated(table, currentSchemaUpdates(table, schema), nowMs);
  if (findRef(table.metadata, branch.name)?.type === "tag") return promoted;
  const level = updated(promoted, refUpdates(table, branch.name, table.metadata["current-snapshot-id"]), nowMs);
  return withBranch(level, { ...findBranch(level, MAIN_BRANCH)!, name: branch.name }, nowMs);
}

function promote(table: TableState, branch: BranchSchema, context: ActionContext): TableState {
  const takesRows = canTakeRows(table, branch);
  if (branch.hasOwnRows) {
    if (!takesRows) throw diverged(branch.name, context, "main has moved on since it began");
    const stricter = schemaChanges(branch.base, currentSchema(table.metadata)).find(
      ({ kind, field }) => field.required && (kind === "add" || kind === "set-required"),
    );
    if (stricter) throw diverged(branch.name, context, `main has moved on: ${describeChange(stricter)}`);
  }
  const updates = takesRows ? refUpdates(table, MAIN_BRANCH, headOf(table.metadata, branch.name)) : [];
  return promoteSchema(updated(table, updates, context.nowMs), branch, context);
}

function fastForward(table: TableState, ref: string, to: string, context: ActionContext): TableState {
  const [moving, target] = [getBranch(table, ref, context.tableName), getBranch(table, to, context.tableName)];
  if (findRef(table.metadata, ref)?.type === "tag")
    throw new LakeError("refused", `${ref} is a tag of ${context.tableName}, and only a branch can move`);
  if (ref === to) return table;
  if (ref === MAIN_BRANCH) return promote(table, target, context);
  const head = headOf(table.metadata, to);
  if (moving.hasOwnRows && !snapshotsBetween(table.metadata, headOf(table.metadata, ref), head))
    throw diverged(ref, context, `has diverged from ${to}, which lacks those changes`);
  const schema = replaySchema(moving, target.schema, table.model);
  const moved = updated(table, refUpdates(table, ref, head), context.nowMs);
  return withBranch(moved, { ...target, name: ref, schema }, context.nowMs);
}

export function releaseHold(table: TableState, nowMs: number): TableState {
  const { hold: _, ...model } = table.model;
  return updated({ ...table, model }, refUpdates(table, HOLD_TAG, undefined), nowMs);
}

/** Rows that wait only for a new mask need not, once the clear values are hidden. */
function thawed(table: TableState, nowMs: number): TableState {
  const { model } = table;
  if (!model.hold?.frozen) return table;
  const changes = schemaChanges(model.hold.frozen, currentSchema(table.metadata), successorsOf(model));
  const retypes = changes.filter(({ kind }) => kind === "retype");
  if (retypes.length === 0 || !retypes.every((change) => isMasking(model, change))) return table;
  const [released, { version }] = [releaseHold(table, nowMs), model.hold];
  return version === latestVersion(model).version ? released : { ...released, model: { ...model, hold: { version } } };
}

function retireVersion(table: TableState, number: number, { name, tableName }: ActionContext): TableState {
  const { model } = table;
  const latest = latestVersion(model).version;
  const version = model.versions.find((each) => each.version === number);
  if (!version) throw new LakeError("not-found", `${tableName} has no version ${number}: its latest is ${latest}`);
  if (number === latest) throw new LakeError("refused", `Version ${number} is the current one of ${tableName}`);
  if (number === model.hold?.version)
    throw new LakeError("refused", `${tableName} is held at version ${number}`, {
      fix: `Let it go on first: ${callOn(name, "adopt_version")}`,
    });
  const versions = model.versions.map((each) => (each === version ? { ...each, retired: true } : each));
  return { ...table, model: { ...model, versions } };
}

function repoint(table: TableState, { ref, head, fork }: TableAction & { kind: "repoint" }, nowMs: number): TableState {
  const type = findRef(table.metadata, ref)?.type;
  const updates = head === undefined ? [] : refUpdates(table, ref, head, type);
  const branches = table.model.branches.map((branch) =>
    branch.name === ref && fork !== undefined ? { ...branch, forkSnapshotId: fork } : branch,
  );
  return updated({ ...table, model: { ...table.model, branches } }, updates, nowMs);
}

export function applyAction(table: TableState, action: TableAction, context: ActionContext): TableState {
  switch (action.kind) {
    case "create-ref":
      return createRef(table, action, context);
    case "fast-forward":
      return fastForward(table, action.ref, action.to, context);
    case "adopt-version":
      return releaseHold(table, context.nowMs);
    case "retire-version":
      return retireVersion(table, action.version, context);
    case "hide-fields":
      return thawed(hideFields(table, action.fieldIds, context.nowMs), context.nowMs);
    case "mark-erased":
      return markErased(table, action.fieldIds);
    case "repoint":
      return repoint(table, action, context.nowMs);
  }
}
