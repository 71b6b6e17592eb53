import { count, formatBytes } from "../base/index.js";
import { backupOf } from "../lake/index.js";
import { checkBackup, type RestoreOptions, restore, restoreFiles, type Transfer } from "../maintenance/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLakeToRecover } from "./with-lake.js";

interface Options extends GlobalOptions, RestoreOptions {
  readonly check?: boolean;
  readonly files?: boolean;
}

function contentsOf({ tableCount, atMs }: Transfer): string {
  return `${count(tableCount, "table")} as of ${new Date(atMs).toISOString()}`;
}

function copiesOf({ filesCopied, bytesCopied }: Transfer): string {
  return `${count(filesCopied, "file")} (${formatBytes(bytesCopied)})`;
}

export async function run(options: Options, argument: string): Promise<void> {
  await withLakeToRecover(options, async (lake) => {
    const context = backupOf(lake, options.config, argument);
    if (options.check) {
      const checked = await checkBackup(context, options);
      console.log(`The backup is intact: ${contentsOf(checked)}, in ${count(checked.fileCount, "file")}.`);
    } else if (options.files) console.log(`Put back ${copiesOf(await restoreFiles(context))}.`);
    else {
      const restored = await restore(context, options);
      console.log(`Restored ${contentsOf(restored)}, and put back ${copiesOf(restored)}.`);
      if (lake.config.mirrors.size > 0)
        console.log("A mirror whose slot has moved on since then copies its tables again when it next runs.");
    }
  });
}
