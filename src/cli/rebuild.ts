import { alignedLines, printable } from "../base/index.js";
import { displayName } from "../catalog/index.js";
import { recoveryOf } from "../lake/index.js";
import { type RebuildOptions, rebuildCatalog } from "../maintenance/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLakeToRecover } from "./with-lake.js";

const UNKNOWN_SLOTS =
  "Their earlier slots are not known: drop those in pg_replication_slots that start with lake_ and stay idle.";

function section(title: string, rows: readonly string[][]): string[] {
  return rows.length > 0 ? [title, ...alignedLines(rows)] : [];
}

export async function run(options: GlobalOptions & RebuildOptions): Promise<void> {
  await withLakeToRecover(options, async (lake) => {
    const { entries, skipped, faults, hasState } = await rebuildCatalog(recoveryOf(lake), options);
    const found = entries.map(({ name, isGuessed }) => [displayName(name), isGuessed ? "named after its folder" : ""]);
    const lines = [
      ...(found.length > 0 ? section("The catalog now has:", found.sort()) : ["The lake has no tables."]),
      ...section(
        "Left out:",
        skipped.map(({ url, why }) => [url, why]),
      ),
      ...section(
        "Damaged:",
        faults.map((fault) => [fault]),
      ),
      ...(lake.config.mirrors.size > 0
        ? ["Mirrors copy their tables again when they next run.", ...(hasState ? [] : [UNKNOWN_SLOTS])]
        : []),
    ];
    console.log(printable(lines.join("\n")));
  });
}
