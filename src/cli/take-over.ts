import { printable } from "../base/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions): Promise<void> {
  await withLake(options, async ({ catalog }) => {
    await catalog.takeOver();
    console.log(
      printable(`The warehouse ${catalog.warehouse} belongs to the catalog ${(await catalog.asOwner()).label}.`),
    );
  });
}
