import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { LakeError } from "../../base/index.js";
import {
  Connection,
  createSlot,
  descendsFrom,
  dropSlot,
  ensurePublication,
  evictReader,
  formatLsn,
  inspectObjects,
  inspectServer,
  inspectSlot,
  installObjects,
  parseLsn,
  publicationExists,
  readSigningKey,
  readTimeline,
  type Server,
  type Slot,
  slotName,
  writtenPosition,
} from "../../postgres/index.js";
import type { Finding } from "../api.js";
import { replicationProblems, serverProblems, setupProblems, tableProblems } from "../control/checks.js";
import type { Request } from "../control/requests.js";
import { forgetSource, removeFromSource } from "../control/teardown.js";
import { chooseTables } from "../options/choice.js";
import { configStamp, holdsBackMore, purgeAdvice } from "../options/reconfiguration.js";
import { type Progress, type SourceRecord, STATE_FORMAT } from "../records.js";
import { saveState, type Tenure } from "../runtime.js";
import { behindOf } from "./batch-commit.js";
import { PendingCommit } from "./pending-commit.js";

const SLOT_NOTICE_MS = 3000;

export interface PreparedSource {
  readonly server: Server;
  readonly source: SourceRecord;
  readonly progress: Progress;
  readonly signingKey: Uint8Array | undefined;
}

function refuseIfAny(problems: readonly Finding[]): void {
  if (problems.length === 0) return;
  const texts = problems.map(({ message, fix, sql }) =>
    [message, fix, sql?.replace(/^/gm, "    ")].filter(Boolean).join("\n"),
  );
  const [first, ...rest] = texts.join("\n").split("\n");
  throw new LakeError("failed", first!, { fix: rest.join("\n") });
}

/** Why the stream cannot go on from the stored position, if it cannot. */
async function gapIn(
  db: Connection,
  source: SourceRecord,
  slot: Slot | undefined,
  progress: Progress,
): Promise<string | undefined> {
  if (!slot?.confirmed) return "the mirror's replication slot was dropped";
  if (slot.lost) return "Postgres gave up the mirror's replication slot";
  if (parseLsn(slot.confirmed) > parseLsn(progress.position)) return "the catalog is older than the replication slot";
  return (await publicationExists(db, source.slot)) ? undefined : "the mirror's publication was dropped";
}

/** The lake may hold the last good data, so only `lake resync` lets another database's rows replace it. */
async function acceptOtherSource(tenure: Tenure, db: Connection, source: SourceRecord): Promise<void> {
  const requests = await tenure.state.list<Request>("request/");
  if (!requests.some(({ value }) => value.kind === "resync" && !value.oids)) {
    throw new LakeError(
      "failed",
      `The database at ${db.place} is not the one that was mirrored: it was restored or replaced, or the URL changed.`,
      {
        fix: "The lake's tables are as they were. To replace their rows by this database's, run `lake resync`.",
      },
    );
  }
  await removeFromSource(db, source.slot);
  await forgetSource(tenure, source);
}

async function createObjects(
  tenure: Tenure,
  db: Connection,
  server: Server,
  source: SourceRecord,
  signal: AbortSignal,
): Promise<PreparedSource> {
  const { config, state, log } = tenure;
  await saveState(tenure, [state.change("source", source)]);
  await installObjects(db);
  // The slot comes last: it cannot decode anything from before its publication existed.
  await ensurePublication(db, source.slot, server.version);
  await dropSlot(db, source.slot);
  const notice = setTimeout(
    () => log.info({}, "Creating the replication slot waits for the source's open transactions to end."),
    SLOT_NOTICE_MS,
  );
  const position = formatLsn(
    await createSlot(config.source, source.slot, server.version, signal).finally(() => clearTimeout(notice)),
  );
  const ready = { ...source, ready: true };
  const progress = { position, asOfMs: Date.now(), reconciled: "0/0", behind: behindOf(await state.tables()) };
  await saveState(tenure, [state.change("source", ready), state.change("progress", progress)]);
  log.info({ slot: source.slot }, `Created the replication slot and publication ${source.slot} at ${db.place}.`);
  return { server, source: ready, progress, signingKey: await readSigningKey(db) };
}

/** Checks all that can be checked first, and takes back what it made if the rest fails. */
async function setUp(
  tenure: Tenure,
  db: Connection,
  server: Server,
  begun: SourceRecord | undefined,
  signal: AbortSignal,
): Promise<PreparedSource> {
  const { config, state } = tenure;
  const slot = begun?.slot ?? slotName(config.name, randomBytes(4).toString("hex"));
  const { tables, bindings, existing } = await chooseTables(db, config, begun?.bindings ?? [], new Map());
  refuseIfAny([
    ...setupProblems(server, await inspectObjects(db), (await inspectSlot(db, slot)) !== undefined),
    ...(await replicationProblems(db, config.source, server)),
    ...tableProblems(server, tables.values()),
  ]);
  try {
    const source = {
      format: STATE_FORMAT,
      slot,
      identity: server.identity,
      ready: false,
      bindings,
      timeline: (await readTimeline(config.source, signal)).id,
      newestOid: [...existing].reduce((a, b) => Math.max(a, b), 0),
      configStamp: configStamp(tenure),
    };
    return await createObjects(tenure, db, server, source, signal);
  } catch (error) {
    // If this fails too, the stored name lets the next start, or `lake teardown`, find what is left.
    await Connection.use(config.source, (other) => removeFromSource(other, slot))
      .then(() => saveState(tenure, [state.change("source", undefined)]))
      .catch(() => undefined);
    throw error;
  }
}

/** Applies an edited config before any change is, so that a backlog cannot bring in what the config now holds back. */
async function reconfigure(
  tenure: Tenure,
  db: Connection,
  source: SourceRecord,
  { asOfMs }: Progress,
): Promise<SourceRecord> {
  const { config, state, catalog, formatVersion, log } = tenure;
  if (source.configStamp === configStamp(tenure)) return source;
  const records = new Map((await state.tables()).map((record) => [record.oid, record]));
  const { tables, existing, bindings } = await chooseTables(db, config, source.bindings, records);
  const commit = new PendingCommit(records, asOfMs);
  for (const known of records.values()) {
    if (!existing.has(known.oid) && !holdsBackMore(config, bindings, known)) continue;
    const chosen = tables.get(known.oid);
    const reason = "it is no longer chosen";
    const record = chosen
      ? commit.setOptions(known, chosen.options, chosen.shape)
      : commit.apply(known, { kind: "failed", reason, problem: { cause: "It is no longer chosen." } });
    const format = (await catalog.findTableById(record.uuid))?.metadata["format-version"] ?? formatVersion;
    if (format < formatVersion && record.state.kind === "streaming")
      commit.apply(record, { kind: "needs-refresh", need: { leaves: [], reason: "its format is being upgraded" } });
    for (const advice of purgeAdvice(known, record)) log.warn({}, advice);
  }
  const updated = { ...source, bindings, configStamp: configStamp(tenure) };
  await saveState(tenure, [...commit.recordRows(state), state.change("source", updated)]);
  return updated;
}

/** Makes sure that the source has what the mirror needs, and that the stream can go on without a gap. */
export function prepareSource(tenure: Tenure, signal: AbortSignal): Promise<PreparedSource> {
  const { config, state, log } = tenure;
  const prepare = async (db: Connection): Promise<PreparedSource> => {
    const server = await inspectServer(db);
    refuseIfAny(serverProblems(server));
    const [stored, progress] = [await state.source(), await state.read<Progress>("progress")];
    if (!stored || !progress) return setUp(tenure, db, server, stored, signal);
    const [position, timeline] = [parseLsn(progress.position), await readTimeline(config.source, signal)];
    // A failover that lost nothing the lake has seen is the same source. One that did is like a restore.
    if (
      stored.identity !== server.identity ||
      position > (await writtenPosition(db)) ||
      !descendsFrom(timeline, stored.timeline, position)
    ) {
      await acceptOtherSource(tenure, db, stored);
      return setUp(tenure, db, server, undefined, signal);
    }
    const source = await reconfigure(tenure, db, { ...stored, format: STATE_FORMAT, timeline: timeline.id }, progress);
    if (!isDeepStrictEqual(source, stored)) await saveState(tenure, [state.change("source", source)]);
    const reason = source.ready
      ? await gapIn(db, source, await inspectSlot(db, source.slot), progress)
      : "its slot had to be made again";
    if (reason) {
      log.warn({}, `Every table will be copied again, because ${reason}.`);
      const commit = new PendingCommit(
        new Map((await state.tables()).map((each) => [each.oid, each])),
        progress.asOfMs,
      );
      for (const record of commit.all())
        commit.apply(record, { kind: "needs-refresh", need: { leaves: "all", reason } });
      const unready = { ...source, ready: false };
      await saveState(tenure, [state.change("source", unready), ...commit.recordRows(state)]);
      return createObjects(tenure, db, server, unready, signal);
    }
    await installObjects(db);
    await ensurePublication(db, source.slot, server.version);
    await evictReader(db, source.slot);
    return { server, source, progress, signingKey: await readSigningKey(db) };
  };
  return Connection.use(config.source, prepare, signal);
}
