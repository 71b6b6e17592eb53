import { invariant } from "../../base/index.js";
import { COMPATIBILITY_PROPERTY, HISTORY_PROPERTY } from "../../catalog/index.js";
import {
  applyTableUpdates,
  creationUpdates,
  currentSchema,
  sameSchema,
  schemaUpdates,
  type TableRequirement,
  type TableUpdate,
} from "../../format/index.js";
import { historyUuid } from "../../history/index.js";
import type { ConnectionPool } from "../../postgres/index.js";
import { TableEdit, type TableIO } from "../../writer/index.js";
import type { TableUpdates, Target } from "../apply/draft.js";
import { discardDraft, openEdit, type ReplayInput, type ReplayResult, replay, wantedBy } from "../apply/replay.js";
import type { Copy } from "../apply/swap.js";
import { policyFor } from "../model/error-policy.js";
import { evolve } from "../schema/evolution.js";
import { NewRows } from "./new-rows.js";
import { type HistoryDraft, Recorder, type RecorderTerms } from "./recorder.js";
import { Stamps } from "./stamps.js";

export interface RecordedInput extends ReplayInput {
  /** Undefined for a table without a history. */
  readonly history?: HistoryDraft | undefined;
}

export type RecordedResult = ReplayResult & {
  readonly history?: HistoryDraft | undefined;
  /** With `commitAt`, unless the history stays as it is. */
  readonly historyUpdates?: TableUpdates | undefined;
};

async function finishHistory(
  io: TableIO,
  { location, metadata, history, fields, files }: HistoryDraft,
  { uuid, formatVersion }: Target,
  position: string,
): Promise<TableUpdates | undefined> {
  const schema = { type: "struct", fields } as const;
  const description = { [HISTORY_PROPERTY]: JSON.stringify(history) };
  const requirements: TableRequirement[] = [];
  const updates: TableUpdate[] = [];
  if (metadata) {
    requirements.push({ type: "assert-current-schema-id", "current-schema-id": metadata["current-schema-id"] });
    if (!sameSchema(currentSchema(metadata), schema)) updates.push(...schemaUpdates(schema));
    if (metadata.properties[HISTORY_PROPERTY] !== description[HISTORY_PROPERTY])
      updates.push({ action: "set-properties", updates: description });
  } else {
    // Nobody could let it go on if `on_breaking: block` held it, since it is read-only.
    const properties = { ...description, [COMPATIBILITY_PROPERTY]: "none" };
    requirements.push({ type: "assert-create" });
    updates.push(...creationUpdates({ uuid: historyUuid(uuid), location, schema, formatVersion, properties }));
  }
  if (updates.length + files.length === 0) return undefined;
  const edit = await TableEdit.open(io, { location, metadata, formatVersion });
  edit.addFiles(files);
  const updated = applyTableUpdates(metadata, updates, Date.now()).metadata;
  const rows = await edit.finish({ schema: currentSchema(updated), summary: { "lake.position": position } });
  return { requirements: [...requirements, ...rows.requirements], updates: [...updates, ...rows.updates] };
}

/**
 * A whole copy has no use for the transactions that it sees, but the history has. So they are applied to the old rows,
 * as far as the stream alone could have taken those.
 */
async function recordSpool(
  source: ConnectionPool,
  terms: RecorderTerms,
  recorder: Recorder,
  copy: Copy,
): Promise<void> {
  const { io, input, stamps, signal } = terms;
  const { draft, target } = input;
  if (stamps.transactions.length === 0) return;
  const schema = { ...draft.schema, lastFieldId: copy.lastFieldId };
  const old = {
    ...input,
    draft: { ...draft, schema },
    copy: undefined,
    observer: recorder,
    upTo: copy,
  };
  // Under other options than the old rows had, the spooled ones do not fit them.
  const fits = evolve(schema, draft.shape, target).schema.lastFieldId === schema.lastFieldId;
  const unlessOfTheRows = (error: unknown): undefined => {
    if (signal.aborted || policyFor(error).apply === "end-commit") throw error;
  };
  const result = fits ? await replay(source, io, old, signal).catch(unlessOfTheRows) : undefined;
  if (result && "draft" in result) await discardDraft(io, target, result.draft);
  else recorder.giveUp();
}

/** Replays a table's changes, and writes its history from them if it has one. */
export async function replayRecorded(
  source: ConnectionPool,
  io: TableIO,
  { history: start, ...input }: RecordedInput,
  signal: AbortSignal,
): Promise<RecordedResult> {
  const { copy, target, commitAt } = input;
  if (!start || (start.stoppedAt !== undefined && !copy)) return replay(source, io, input, signal);
  const follows = start.stoppedAt === undefined && !copy?.first;
  const stamps = new Stamps(follows ? input.entries : [], wantedBy(input), start.history.lastSeq, copy?.sourceTimeUs);
  const rows = new NewRows(io, await TableEdit.open(io, { location: start.location, metadata: undefined }));
  const terms = { io, input, stamps, rows, signal };
  const recorder = new Recorder(start, terms);
  try {
    if (follows && copy?.leaves === "all") await recordSpool(source, terms, recorder, copy);
    const observer = follows && copy?.leaves !== "all" ? recorder : undefined;
    const result = await replay(source, io, { ...input, observer }, signal);
    if ("obstacle" in result) {
      await rows.discard();
      return result;
    }
    if (copy && (!follows || copy.leaves.length > 0 || copy.predecessor)) {
      invariant(stamps.copy, "a copy has a time");
      await recorder.copied(result.draft, await openEdit(io, target, result.draft), stamps.copy);
    }
    const history = await recorder.finish();
    if (commitAt === undefined) return { ...result, history };
    return { ...result, historyUpdates: await finishHistory(io, history, target, commitAt) };
  } catch (error) {
    await rows.discard();
    throw error;
  }
}
