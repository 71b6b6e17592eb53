import type { Policy } from "../catalog/index.js";
import { DryRun, type MirrorConfig } from "../mirror/index.js";
import { ScratchDatabase } from "../postgres/index.js";
import { MemoryCatalog } from "./memory-catalog.js";
import { judgedChanges, type Report } from "./report.js";

const UNWATCHED =
  "This role may not create event triggers, so the schema was compared before and after, as a mirror without the " +
  "trigger does. That can differ in which changes cost a copy. For a mirror with the trigger, rehearse as a superuser.";

export interface RehearsalConfig {
  /** Its source is the scratch database. */
  readonly mirror: MirrorConfig;
  readonly formatVersion: 2 | 3;
  readonly policy: Policy;
}

/** Migrates the scratch database, and gives how that failed, if it did. After an abort it should end soon. */
export type Migration = (signal: AbortSignal) => Promise<string | undefined>;

/** Says what a migration would do to the lake. However it ends, the database has nothing of Lake's afterwards. */
export function rehearse(config: RehearsalConfig, migrate: Migration, signal: AbortSignal): Promise<Report> {
  const { mirror, formatVersion, policy } = config;
  return ScratchDatabase.use(mirror.source, signal, async (scratch) => {
    const run = await DryRun.start(mirror, scratch, { catalog: new MemoryCatalog(policy), formatVersion, signal });
    await scratch.takeNotices();
    const failure = await migrate(signal);
    if (failure || signal.aborted) await scratch.endAbandonedSessions();
    signal.throwIfAborted();

    const notices = await scratch.takeNotices();
    const forecast = await run.follow(notices.map((each) => ({ kind: "notice", ...each })));
    const warnings = [...forecast.warnings];
    if (!scratch.hasTrigger) warnings.push(UNWATCHED);
    else if (notices.length === 0 && !failure)
      warnings.push(
        `The command altered no table at ${scratch.db.place}. If it should have, check which database it migrates.`,
      );
    return { changes: judgedChanges(forecast, policy), stopped: forecast.stopped, warnings, failure };
  });
}
