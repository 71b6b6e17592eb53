import { count, explain, formatDuration, LakeError, printable } from "../base/index.js";
import { displayName } from "../catalog/index.js";
import { chooseTable, concealColumns, houseOf, maintenanceOf } from "../lake/index.js";
import { describeReport, graceMsOf, keepHouse, maintainTable, recordOutcome } from "../maintenance/index.js";
import type { GlobalOptions } from "./invocation.js";
import { stopSignal } from "./stop-signal.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions, names: string[]): Promise<void> {
  const signal = stopSignal();
  await withLake(options, async (lake) => {
    const all = await lake.catalog.allTables();
    const tables = names.length > 0 ? new Set(names.map((name) => chooseTable(name, all))) : all;
    const context = await maintenanceOf(lake, signal);
    await concealColumns(lake);
    const failed: string[] = [];
    let filesWaiting = 0;
    for (const table of tables) {
      const name = displayName(table.name);
      try {
        const report = await maintainTable(context, table);
        const phrases = [...describeReport(report), ...report.notes];
        console.log(printable(`${name}: ${phrases.join(", ") || "nothing to do"}`));
        filesWaiting += report.filesWaiting;
        await recordOutcome(lake.catalog, table.uuid, { notes: report.isUnfinished ? [] : report.notes });
      } catch (error) {
        if (signal.aborted) throw new LakeError("failed", `Stopped at ${name}. What was done until then stays done.`);
        lake.log.error({ table: name }, `Could not maintain ${name}. ${explain(error)}`);
        failed.push(name);
        await recordOutcome(lake.catalog, table.uuid, { error });
      }
    }
    await keepHouse(houseOf(lake, signal));
    if (all.length === 0) console.log("The lake has no tables.");
    const grace = formatDuration(graceMsOf(context.policy));
    if (filesWaiting > 0)
      console.log(`A later pass deletes ${count(filesWaiting, "unused file")}, after the grace period of ${grace}.`);
    if (failed.length > 0) throw new LakeError("failed", `Could not maintain ${failed.join(", ")}.`);
  });
}
