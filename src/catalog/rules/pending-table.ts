import { invariant } from "../../base/index.js";
import {
  applyTableUpdates,
  checkRequirements,
  currentSchema,
  fieldsById,
  MAIN_BRANCH,
  type Schema,
  type TableMetadata,
  type TableUpdate,
} from "../../format/index.js";
import type { Author, ChangeReport, TableChange } from "../model/commit.js";
import { judgeChanges, type Policy, policyOf, type Verdict } from "../model/compatibility.js";
import { callOn, displayName, sqlName, type TableName } from "../model/names.js";
import { describeChange, type SchemaChange, type Successor, schemaChanges } from "../model/schema-changes.js";
import { MODEL_PROPERTY, type TableModel, type TableState } from "../model/table-model.js";
import { type ActionContext, applyAction, promoteSchema } from "./actions.js";
import { changeBranch } from "./branch-change.js";
import { followRefs, headOf } from "./branches.js";
import {
  guardExpiry,
  guardFieldIds,
  guardHistory,
  guardNamespace,
  guardProperties,
  guardTypes,
  guardUserChange,
  isUser,
  refused,
  withoutReserved,
} from "./guards.js";
import { withMasks } from "./hiding.js";
import { parseModel, stringifyModel } from "./model-json.js";
import { projectTable } from "./projection.js";
import { followSource } from "./source-changes.js";
import { evolveModel, latestVersion } from "./versions.js";

const NO_MODEL: TableModel = { columns: [], versions: [], branches: [] };

/** A table that another catalog wrote has no model, or one that lags behind its schema. */
export function modelOf(metadata: TableMetadata, where: string): TableModel {
  const json = metadata.properties[MODEL_PROPERTY];
  const model = json === undefined ? NO_MODEL : parseModel(json, `The property ${MODEL_PROPERTY} of ${where}`);
  return evolveModel(model, currentSchema(metadata), [], metadata["last-updated-ms"]);
}

export function withModel({ metadata, model }: TableState): TableMetadata {
  return { ...metadata, properties: { ...metadata.properties, [MODEL_PROPERTY]: stringifyModel(model) } };
}

/**
 * Readers know the fields as they were before the commit, and never see a column or a name that it has only on its way.
 */
function isNoticed(change: SchemaChange, known: ReturnType<typeof fieldsById>): boolean {
  if (change.kind === "add") return true;
  const was = "was" in change ? change.was : change.field;
  const first = known.get(was.id)?.field;
  return first !== undefined && (change.kind !== "rename" || first.name === was.name);
}

export interface Rules {
  readonly author: Author;
  readonly defaults: Policy;
  readonly nowMs: number;
}

/** One table in the course of one commit. It applies every rule, and does no I/O. */
export class PendingTable {
  private current: TableState | undefined;
  private readonly successors: Successor[] = [];
  private readonly context: ActionContext;

  /** `start` is undefined for a table that the commit creates. */
  constructor(
    readonly name: TableName,
    private readonly start: TableState | undefined,
    private readonly rules: Rules,
  ) {
    guardNamespace(name.namespace, rules.author);
    if (start) guardHistory(name, start.metadata.properties, rules.author);
    this.current = start;
    this.context = { name, tableName: displayName(name), nowMs: rules.nowMs };
  }

  get table(): TableState {
    invariant(this.current, "a draft has had its first change");
    return this.current;
  }

  apply(change: TableChange, branch: string = change.branch ?? MAIN_BRANCH): ChangeReport {
    const { author } = this.rules;
    invariant(change.binding === undefined || author === "mirror", "only the mirror sets a binding");
    invariant(author !== "client" || !(change.actions ?? change.successors), "a client sends only Iceberg's updates");
    let verdicts: Verdict[];
    if (branch === MAIN_BRANCH) verdicts = this.changeMain(change);
    else {
      const { table, changes } = changeBranch(this.table, branch, change, this.context);
      this.current = table;
      verdicts = changes.map((each) => ({ change: each, breaks: false }));
      if (change.actions?.length) this.changeMain({ ...change, requirements: [], updates: [] });
    }
    const { version } = latestVersion(this.table.model);
    return {
      metadata:
        (branch !== MAIN_BRANCH && projectTable(this.table, { kind: "ref", ref: branch })) || this.table.metadata,
      verdicts,
      newVersion: version > (this.start?.model.versions.length ?? 0) ? version : undefined,
    };
  }

  private changeMain(change: TableChange): Verdict[] {
    const { author, nowMs } = this.rules;
    const before = this.current;
    if (before?.model.hold && author === "client") throw this.heldError(before.model.hold.version);
    checkRequirements(before?.metadata, change.requirements);
    if (before) guardProperties(before.metadata.properties, change.updates, author);
    const updates = before ? change.updates : change.updates.map((update) => this.forCreation(update));
    const { metadata, schemasMadeCurrent } = applyTableUpdates(before?.metadata, updates, nowMs);
    const policy = policyOf(metadata.properties, this.rules.defaults);
    const removed = new Set(updates.flatMap((each) => (each.action === "remove-snapshot-ref" ? each["ref-name"] : [])));
    if (before && author === "maintenance") guardExpiry(before.metadata, metadata, removed);
    let table = followRefs(
      before ?? { metadata: { ...metadata, refs: {} }, model: NO_MODEL },
      metadata,
      removed,
      nowMs,
    );
    if (before && author === "client" && schemasMadeCurrent.length === 0) table = this.followPromotion(before, table);
    if (change.binding !== undefined) {
      const formerMirror = change.binding ? undefined : (before?.model.mirror ?? before?.model.formerMirror);
      const model = { ...withMasks(table.model), mirror: change.binding ?? undefined, formerMirror };
      table = { ...table, model: withMasks(model) };
    }
    for (const action of change.actions ?? []) table = applyAction(table, action, this.context);

    if (author === "mirror") {
      const source = { schemas: schemasMadeCurrent, successors: change.successors ?? [], policy, ...this.context };
      const followed = followSource(before, table, source);
      this.current = followed.table;
      return followed.verdicts;
    }
    this.successors.push(...(change.successors ?? []));
    const schema = currentSchema(table.metadata);
    const oldSchema = before && currentSchema(before.metadata);
    this.current = schema === oldSchema ? table : { ...table, model: this.oneVersionOn(table.model, schema) };
    if (!before || !oldSchema) return [];

    const changes = schema === oldSchema ? [] : schemaChanges(oldSchema, schema, change.successors);
    const keepsFiles = before.metadata["current-snapshot-id"] !== undefined && !removed.has(MAIN_BRANCH);
    guardFieldIds(before, changes);
    if (keepsFiles || before.model.mirror) guardTypes(changes);
    if (isUser(author)) guardUserChange({ author, before, after: this.current, changes, ...this.context });
    // Nobody reads a table yet that this commit creates.
    if (!this.start) return changes.map((each) => ({ change: each, breaks: false }));
    const known = changes.length > 0 ? fieldsById(currentSchema(this.start.metadata)) : new Map();
    const remaining = known.size > 0 ? fieldsById(schema) : known;
    const dropped = [...known.values()].filter(({ field }) => !remaining.has(field.id));
    const from = { table: this.context.tableName, version: this.start.model.versions.length, dropped };
    const verdicts = judgeChanges(changes, policy.compatibility, from).map((verdict) =>
      isNoticed(verdict.change, known) ? verdict : { change: verdict.change, breaks: false },
    );
    if (isUser(author)) this.block(verdicts, policy);
    return verdicts;
  }

  /** However many changes a commit has, it starts at most one version. */
  private oneVersionOn(model: TableModel, schema: Schema): TableModel {
    const { columns, versions } = this.start?.model ?? NO_MODEL;
    const asAtStart = { ...model, columns, versions: model.versions.slice(0, versions.length) };
    const evolved = evolveModel(asAtStart, schema, this.successors, this.rules.nowMs);
    if (latestVersion(evolved).retired)
      throw refused(`The commit retires the current version of ${this.context.tableName}`);
    return evolved;
  }

  /** An engine's own fast-forward moves only the ref, but the branch's files need the branch's schema. */
  private followPromotion(before: TableState, table: TableState): TableState {
    const head = table.metadata["current-snapshot-id"];
    if (head === before.metadata["current-snapshot-id"]) return table;
    const branch = before.model.branches.find(
      ({ name, forkSnapshotId }) => headOf(before.metadata, name) === head && head !== forkSnapshotId,
    );
    return branch && head !== undefined ? promoteSchema(table, branch, this.context) : table;
  }

  private forCreation(update: TableUpdate): TableUpdate {
    if (update.action !== "set-properties") return update;
    return { ...update, updates: withoutReserved(update.updates, this.rules.author) };
  }

  private block(verdicts: readonly Verdict[], { compatibility, onBreaking }: Policy): void {
    const breaking = verdicts.filter((verdict) => verdict.breaks);
    if (onBreaking === "warn" || breaking.length === 0) return;
    const { tableName } = this.context;
    const reasons = breaking.slice(0, 5).map(({ change, whom }) => `${describeChange(change)} breaks ${whom}.`);
    throw refused(
      `${tableName} must stay ${compatibility === "full" ? "fully" : compatibility} compatible. ${reasons.join(" ")}`,
      `To allow it: ALTER TABLE ${sqlName(this.name)} SET TBLPROPERTIES ('lake.on-breaking' = 'warn')`,
    );
  }

  private heldError(version: number): Error {
    const { tableName } = this.context;
    return refused(
      `${tableName} is held at version ${version} after a breaking change in its source, which makes it read-only`,
      `Let it go on: ${callOn(this.name, "adopt_version")}`,
    );
  }
}
