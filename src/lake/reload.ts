import { randomUUID } from "node:crypto";
import { describeProblem, LakeError, sleep } from "../base/index.js";
import { configDrift } from "./config-drift.js";
import type { Lake } from "./open.js";
import { type KnownProcess, type ReloadOutcome, runningProcesses } from "./processes.js";

const POLL_MS = 50;
/** A reload that was asked for a moment ago, as by SIGHUP, may not have begun. */
const RELOAD_GRACE_MS = 1000;

async function ask({ state, record }: KnownProcess, signal: AbortSignal): Promise<ReloadOutcome> {
  const request = randomUUID();
  const titled = ({ isWhole, message }: ReloadOutcome): ReloadOutcome => ({
    isWhole,
    message: `${record.title}: ${message}`,
  });
  await state.writeReload(request, null);
  try {
    for (; !signal.aborted; await sleep(POLL_MS, signal)) {
      const outcome = (await state.reloads()).get(request);
      if (outcome) return titled(outcome);
      if (!(await state.isAlive())) return titled({ isWhole: false, message: "It ended or froze before it answered." });
    }
    return titled({
      isWhole: false,
      message: "It has not answered in time. `lake status` shows when it has reloaded.",
    });
  } finally {
    await state.writeReload(request, undefined);
  }
}

/** Has each running process read its config file again. Gives their answers, and rejects unless all took all of it. */
export async function reloadProcesses({ catalog, config }: Lake, signal: AbortSignal): Promise<string[]> {
  const outcomes = await Promise.all((await runningProcesses(catalog)).map((each) => ask(each, signal)));
  const messages = outcomes.map(({ message }) => message);
  if (outcomes.some(({ isWhole }) => !isWhole)) throw new LakeError("failed", messages.join("\n"));
  const drift = await configDrift(await runningProcesses(catalog), config.written.file);
  if (drift.length === 0) return messages;
  throw new LakeError("failed", [...messages, ...drift.map(({ cause }) => cause)].join("\n"), {
    fix: "Each process reads its own file: give it the same change.",
  });
}

/** Rejects if the config file is not what is running, once any reload that is under way has ended. */
export async function checkConfigInForce({ catalog, config }: Lake, signal: AbortSignal): Promise<void> {
  for (const graceEndsMs = Date.now() + RELOAD_GRACE_MS; ; await sleep(POLL_MS, signal)) {
    const processes = await runningProcesses(catalog);
    const drift = await configDrift(processes, config.written.file);
    if (drift.length === 0) return;
    const mayPass = Date.now() < graceEndsMs || processes.some(({ record }) => record.isReloading);
    if (signal.aborted || !mayPass) throw new LakeError("failed", drift.map(describeProblem).join("\n"));
  }
}
