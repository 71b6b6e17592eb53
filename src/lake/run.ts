import { describeProblem, sleep } from "../base/index.js";
import type { RunOptions } from "../mirror/index.js";
import { abandonedSlots } from "./health.js";
import type { Mirror } from "./mirror.js";
import { MirrorRuns, type OnFailure } from "./mirror-runs.js";
import type { Lake } from "./open.js";

const LONGEST_STATUS_MS = 3000;

/** Rejects when no mirror is left, when catching up ends with a failure, or for a mistake in the config. */
export async function runMirrors(
  mirrors: readonly Mirror[],
  options: RunOptions,
  onFailure?: OnFailure,
): Promise<void> {
  const runs = new MirrorRuns(options, onFailure);
  for (const mirror of mirrors) runs.start(mirror, "at-start");
  await runs.ended();
  runs.gaveUp.throwIfAborted();
  if (options.until === "caught-up") for (const failure of runs.failures.values()) throw failure;
}

/** A slot that nobody reads keeps every change on the source's disk, which must not come as a surprise. */
export async function warnOfIdleSlots(mirrors: readonly Mirror[]): Promise<void> {
  const answered = new AbortController();
  const patience = sleep(LONGEST_STATUS_MS, answered.signal);
  await Promise.all(
    mirrors
      .filter(({ hasSlot }) => hasSlot)
      .map(async (mirror) => {
        const status = await Promise.race([mirror.status().catch(() => undefined), patience]);
        if (status && status.state !== "stopped") return;
        const slot = status ? `The slot ${status.slot ?? "of this mirror"}` : "Any slot that this mirror made";
        mirror.log.warn(
          { slot: status?.slot },
          `${slot} now holds WAL in the source until Lake runs again. To remove it: lake teardown ${mirror.name} --yes`,
        );
      }),
  );
  answered.abort();
}

/** It never fails: `lake status` says the same. */
export async function warnOfAbandonedSlots(lake: Lake): Promise<void> {
  for (const problem of await abandonedSlots(lake).catch(() => []))
    lake.log.warn({ mirror: problem.part }, describeProblem(problem));
}
