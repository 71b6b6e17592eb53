import {
  applyTableUpdates,
  checkRequirements,
  currentSchema,
  findRef,
  findSchema,
  findSnapshot,
  MAIN_BRANCH,
  type TableUpdate,
  whyUnbound,
} from "../../format/index.js";
import type { TableChange } from "../model/commit.js";
import { type SchemaChange, schemaChanges } from "../model/schema-changes.js";
import type { TableState } from "../model/table-model.js";
import { type ActionContext, refUpdates } from "./actions.js";
import { getBranch, hasOwnRowsAfter, updated, withBranch, withSchema } from "./branches.js";
import { guardFieldIds, guardTypes, refused } from "./guards.js";
import { projectTable } from "./projection.js";

/** The rest of a table's metadata is shared by all its branches. */
function belongsToBranch(update: TableUpdate): boolean {
  if (update.action === "set-snapshot-ref") return update["ref-name"] === MAIN_BRANCH;
  if (update.action === "set-properties") return Object.keys(update.updates).length === 0;
  return update.action === "add-schema" || update.action === "set-current-schema" || update.action === "add-snapshot";
}

/** Applies the change to the branch as its writer saw it, a table of its own, and carries the result over. */
export function changeBranch(
  before: TableState,
  name: string,
  change: TableChange,
  { tableName, nowMs }: ActionContext,
): { table: TableState; changes: SchemaChange[] } {
  const branch = getBranch(before, name, tableName);
  if (findRef(before.metadata, name)?.type === "tag")
    throw refused(`${tableName}@${name} is a tag, and read-only`, "Create a branch from it.");
  const foreign = change.updates.find((update) => !belongsToBranch(update))?.action;
  if (foreign || change.binding !== undefined || change.successors?.length)
    throw refused(
      `A branch has only rows and a schema of its own, so ${tableName}@${name} takes no ${foreign ?? "type change"}`,
      `Make that change to ${tableName}.`,
    );
  const seen = projectTable(before, { kind: "ref", ref: name })!;
  const requirements = change.requirements.filter(
    (each) => each.type !== "assert-table-uuid" || each.uuid !== before.metadata["table-uuid"],
  );
  checkRequirements(seen, requirements);
  const result = applyTableUpdates(seen, change.updates, nowMs).metadata;
  const schema = currentSchema(result);
  const changes = schemaChanges(branch.schema, schema);
  const [oldHead, head] = [seen["current-snapshot-id"], result["current-snapshot-id"]];
  guardFieldIds(before, changes);
  if (oldHead !== undefined) guardTypes(changes);

  let metadata = { ...before.metadata, "last-column-id": result["last-column-id"] };
  const updates: TableUpdate[] = [];
  for (const snapshot of result.snapshots.filter((each) => !findSnapshot(seen, each["snapshot-id"]))) {
    if (metadata["partition-specs"].every((spec) => whyUnbound(spec, schema)))
      throw refused(`${tableName} is partitioned by a column that its branch ${name} lacks`, "Start a new branch.");
    const [withIt, written] = withSchema(metadata, findSchema(result, snapshot["schema-id"]) ?? schema, nowMs);
    metadata = withIt;
    updates.push({ action: "add-snapshot", snapshot: { ...snapshot, "schema-id": written["schema-id"] } });
  }
  const moved = updated({ ...before, metadata }, [...updates, ...refUpdates(before, name, head)], nowMs);
  const hasOwnRows = hasOwnRowsAfter(moved.metadata, branch, oldHead);
  return { table: withBranch(moved, { ...branch, schema, hasOwnRows }, nowMs), changes };
}
