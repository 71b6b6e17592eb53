import { describeProblem, explain } from "../../base/index.js";
import { Connection, inspectSlot, parseLsn, type Slot, sourceName, writtenPosition } from "../../postgres/index.js";
import type { MirrorConfig, MirrorContext, MirrorStatus, TableStatus } from "../api.js";
import { problemIn, refreshOf } from "../model/table-state.js";
import { type Health, MirrorState, type Progress, type TableRecord } from "../records.js";
import { isWatched } from "../schema/assessment.js";
import { PAUSED } from "./pause.js";
import { slotAlarms, tableWarnings, UNWATCHED } from "./warnings.js";

const SOURCE_TIMEOUT_MS = 5000;

function tableStatus({ oid, name, state }: TableRecord, health: Health): TableStatus {
  const [refresh, problem] = [refreshOf(state), problemIn(state)];
  const stopped = problem && describeProblem(problem);
  const { oid: _, ...copy } = health.copies?.find((each) => each.oid === oid) ?? { oid };
  return {
    name: sourceName(name),
    state: stopped ? "stopped" : refresh ? "copying" : "streaming",
    reason: stopped ?? refresh?.reason,
    copy: refresh && "rows" in copy ? copy : undefined,
  };
}

async function lookAtSource(
  config: MirrorConfig,
  name: string,
  { position }: Progress,
): Promise<{ slot?: Slot | undefined; lagBytes?: number; alarms: string[] }> {
  const look = async (db: Connection): ReturnType<typeof lookAtSource> => {
    const slot = await inspectSlot(db, name);
    return {
      slot,
      lagBytes: Math.max(0, Number((await writtenPosition(db)) - parseLsn(position))),
      alarms: slotAlarms(config, name, slot),
    };
  };
  return Connection.use(config.source, look, AbortSignal.timeout(SOURCE_TIMEOUT_MS)).catch((error: unknown) => ({
    alarms: [`The source cannot be reached. ${explain(error)}`],
  }));
}

export async function mirrorStatus(config: MirrorConfig, { catalog }: MirrorContext): Promise<MirrorStatus> {
  const state = new MirrorState(catalog, config.name);
  const [source, progress, records] = [
    await state.source(),
    await state.read<Progress>("progress"),
    await state.tables(),
  ];
  const isRunning = (await catalog.leaseHolder(state.leaseName)) !== undefined;
  const stored = (await state.read<Health>("health")) ?? {};
  const health = isRunning ? stored : {};
  const { slot, lagBytes, alarms } =
    source && progress ? await lookAtSource(config, source.slot, progress) : { alarms: [] };
  const tables = records.map((record) => tableStatus(record, health)).sort((a, b) => a.name.localeCompare(b.name));
  const isPaused = (await state.read(PAUSED)) !== undefined;
  const working = isRunning && !stored.error && !isPaused;
  const behindSinceMs = working || lagBytes === 0 ? health.behindSinceMs : progress?.asOfMs;
  const busy = !progress || progress.reconciled === "0/0" || tables.some((table) => table.state === "copying");
  const problems = [
    ...(isPaused ? ["It is paused."] : !isRunning ? ["No process runs it."] : []),
    ...(stored.error ? [stored.error] : []),
    ...alarms,
    ...tables.flatMap(({ name, state, reason }) => (state === "stopped" ? [`${name}: ${reason}`] : [])),
  ].map((cause) => ({ cause }));
  return {
    name: config.name,
    problems,
    state: isPaused
      ? "paused"
      : !isRunning
        ? progress
          ? "stopped"
          : "new"
        : !working
          ? "failing"
          : busy
            ? "copying"
            : "streaming",
    healthy: problems.length === 0,
    position: progress?.position,
    lagSeconds: progress && Math.round(Math.max(0, Date.now() - (behindSinceMs ?? Infinity)) / 100) / 10,
    lagBytes,
    slot: source?.slot,
    slotBytes: slot?.heldBytes,
    tables,
    warnings: [
      ...alarms,
      ...(records.some(({ shape }) => !isWatched(shape)) ? [UNWATCHED] : []),
      ...(source?.warnings ?? []),
      ...records.flatMap(tableWarnings),
    ],
    lastError: stored.error,
  };
}
