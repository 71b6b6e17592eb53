import { currentSchema, fieldsById, type Schema, typeName } from "../../format/index.js";
import { judgeChanges, type Policy, type Verdict } from "../model/compatibility.js";
import { type Successor, schemaChanges } from "../model/schema-changes.js";
import { HOLD_TAG, type TableModel, type TableState } from "../model/table-model.js";
import { refUpdates, releaseHold } from "./actions.js";
import { updated } from "./branches.js";
import { isBlank, isMasking } from "./hiding.js";
import { evolveModel, latestVersion, successorsOf, versionSchema } from "./versions.js";

export interface SourceChanges {
  /** One for each source transaction that changed the schema. */
  readonly schemas: readonly Schema[];
  readonly successors: readonly Successor[];
  readonly policy: Policy;
  readonly tableName: string;
  readonly nowMs: number;
}

/** Privacy outranks compatibility: hiding a column holds nothing back, and no version gives its readers the values. */
function forPrivacy(model: TableModel, verdict: Verdict): Verdict {
  const { change, whom } = verdict;
  if (!isMasking(model, change) && !(change.kind === "drop" && isBlank(model, change.field.id))) return verdict;
  const warning = `What is hidden of ${change.path.join(".")} has changed. No version gives its earlier values.`;
  return { change, breaks: false, whom, warning };
}

/** The source cannot be refused, so under `block` the plain name waits instead. */
function withHold(
  before: TableState,
  after: TableState,
  verdicts: readonly Verdict[],
  source: SourceChanges,
): TableState {
  const { hold } = before.model;
  if (hold?.frozen) return after;
  const breaking = source.policy.onBreaking === "block" ? verdicts.filter((verdict) => verdict.breaks) : [];
  const served = before.model.versions[(hold?.version ?? before.model.versions.length) - 1]!;
  const frozen = versionSchema(before, served);
  const servedFields = fieldsById(frozen);
  if (
    breaking.some(
      ({ change, protectedBy }) => change.kind === "retype" && !protectedBy && servedFields.has(change.was.id),
    )
  ) {
    const model = { ...after.model, hold: { version: served.version, frozen } };
    const tag = refUpdates(after, HOLD_TAG, before.metadata["current-snapshot-id"], "tag");
    return updated({ ...after, model }, tag, source.nowMs);
  }
  const version = hold?.version ?? breaking.find((verdict) => verdict.protectedBy)?.protectedBy;
  if (version === undefined) return after;
  // A change that the source has since undone needs no hold.
  const remaining = schemaChanges(
    versionSchema(after, after.model.versions[version - 1]!),
    currentSchema(after.metadata),
    successorsOf(after.model),
  ).filter((change) => change.kind !== "retype" || typeName(change.was.type) !== typeName(change.field.type));
  if (judgeChanges(remaining, source.policy.compatibility, { table: source.tableName, version }).some((v) => v.breaks))
    return { ...after, model: { ...after.model, hold: { version } } };
  return releaseHold(after, source.nowMs);
}

/** Takes the mirror's schemas into the model one by one. `before` is undefined for a new table. */
export function followSource(
  before: TableState | undefined,
  after: TableState,
  source: SourceChanges,
): { table: TableState; verdicts: Verdict[] } {
  const verdicts: Verdict[] = [];
  let { model } = after;
  let previous = before && currentSchema(before.metadata);
  for (const schema of source.schemas) {
    if (previous) {
      const from = { table: source.tableName, version: latestVersion(model).version, successors: source.successors };
      const judged = judgeChanges(
        schemaChanges(previous, schema, source.successors),
        source.policy.compatibility,
        from,
      );
      verdicts.push(...judged.map((verdict) => forPrivacy(after.model, verdict)));
    }
    model = evolveModel(model, schema, source.successors, source.nowMs);
    previous = schema;
  }
  const table = { ...after, model };
  return { table: before && verdicts.length > 0 ? withHold(before, table, verdicts, source) : table, verdicts };
}
