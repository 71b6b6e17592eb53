import { printable } from "../base/index.js";
import { reloadProcesses } from "../lake/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions & { readonly timeout: number }): Promise<void> {
  await withLake(options, async (lake) => {
    const answers = await reloadProcesses(lake, AbortSignal.timeout(options.timeout));
    console.log(printable(answers.join("\n") || "No process is running. The next one reads the file when it starts."));
  });
}
