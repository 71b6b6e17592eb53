import { text } from "node:stream/consumers";
import { openSql } from "../lake/index.js";
import type { SqlOptions } from "./invocation.js";
import { printOutcomes } from "./print.js";
import { stopSignal } from "./stop-signal.js";
import { withLake } from "./with-lake.js";

export async function run(options: SqlOptions, statements?: string): Promise<void> {
  await withLake(options, async (lake) => {
    const session = await openSql(lake, { branch: options.branch });
    if (statements === undefined && process.stdin.isTTY)
      return (await import("./prompt.js")).prompt(session, lake, options);
    const sql = statements ?? (await text(process.stdin));
    await printOutcomes(session.execute(sql, { signal: stopSignal() }), options.format);
  });
}
