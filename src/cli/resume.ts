import { mirrorsOf, resumeOutput } from "../lake/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions, name: string): Promise<void> {
  await withLake(options, async (lake) => {
    const isOutput = !lake.config.mirrors.has(name) && (await resumeOutput(lake, name));
    if (!isOutput) await mirrorsOf(lake, [name])[0]!.resume();
    console.log(`${name} goes on from where it was paused.`);
  });
}
