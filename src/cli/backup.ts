import { count, formatBytes, printable } from "../base/index.js";
import { backupOf } from "../lake/index.js";
import { backUp } from "../maintenance/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions, argument: string): Promise<void> {
  await withLake(options, async (lake) => {
    const context = backupOf(lake, argument);
    const { tableCount, fileCount, filesCopied, bytesCopied, repaired, outside, isEncrypted } = await backUp(context);
    const what = `${count(tableCount, "table")} in ${count(fileCount, "file")}`;
    const news = `${count(filesCopied, "new file")} (${formatBytes(bytesCopied)})`;
    console.log(printable(`Backed up ${what} to ${context.folder}, which took ${news}.`));
    if (isEncrypted) console.log("Its subscriptions are encrypted: keep lake.key, or LAKE_BACKUP_KEY, apart from it.");
    if (repaired.length > 0)
      lake.log.warn({}, `Repaired ${count(repaired.length, "damaged file")} in the backup, such as ${repaired[0]}.`);
    if (outside.length > 0)
      lake.log.warn(
        {},
        `Left out ${count(outside.length, "file")} beyond the allowed locations, such as ${outside[0]}.`,
      );
  });
}
