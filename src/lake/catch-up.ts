import { explain, formatDuration, LakeError } from "../base/index.js";
import { checkDestinations } from "./destinations.js";
import { someMirrorsOf } from "./mirrors.js";
import { checkStorage, type Lake } from "./open.js";
import { startOutputs } from "./outputs.js";
import { checkConfigInForce } from "./reload.js";
import { runMirrors, warnOfAbandonedSlots, warnOfIdleSlots } from "./run.js";

/** Runs the mirrors of these names, or all for none, until they and their outputs have caught up. */
export async function syncMirrors(lake: Lake, names: readonly string[], signal: AbortSignal): Promise<void> {
  const startedMs = performance.now();
  await warnOfAbandonedSlots(lake);
  const mirrors = someMirrorsOf(lake, names);
  await checkStorage(lake);
  await checkDestinations(mirrors);
  const outputs = await startOutputs(lake, () => mirrors, { signal, until: "caught-up" });
  try {
    await runMirrors(mirrors, { signal, until: "caught-up" }, outputs.onFailure);
    if (signal.aborted)
      throw new LakeError("failed", "Stopped before catching up.", { fix: "The next `lake sync` goes on from here." });
  } catch (error) {
    // The mirrors' failure is the one to exit with.
    if (!signal.aborted) await outputs.close().catch((fault: unknown) => lake.log.warn({}, explain(fault)));
    throw error;
  } finally {
    await warnOfIdleSlots(mirrors);
  }
  await outputs.close();
  lake.log.info({}, `Caught up in ${formatDuration(performance.now() - startedMs)}.`);
}

/** Leaves the work to whatever runs the mirrors. */
export async function waitForMirrors(lake: Lake, names: readonly string[], signal: AbortSignal): Promise<void> {
  await warnOfAbandonedSlots(lake);
  await checkConfigInForce(lake, signal);
  const outcomes = await Promise.allSettled(someMirrorsOf(lake, names).map((mirror) => mirror.wait(signal)));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
