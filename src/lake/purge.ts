import { childController } from "../base/index.js";
import { SYSTEM_NAMESPACE } from "../catalog/index.js";
import type { PurgeNeighbours } from "../maintenance/index.js";
import { MirrorActivity } from "../mirror/index.js";
import { mirrorsOf } from "./mirrors.js";
import { mirrorOf } from "./neighbours.js";
import type { Lake } from "./open.js";

const LONGEST_SETTLING_MS = 15_000;

export function purgeNeighboursOf(lake: Lake, signal: AbortSignal): PurgeNeighbours {
  const mirrors = mirrorsOf(lake).map((mirror) => ({
    ...mirror,
    activity: new MirrorActivity(lake.catalog, mirror.name),
  }));
  const settle: PurgeNeighbours["settle"] = async (table) => {
    const patience = childController(signal, AbortSignal.timeout(LONGEST_SETTLING_MS));
    const outcomes = await Promise.allSettled(
      mirrors.map(async ({ activity, ...mirror }) => {
        const writesThere = mirror.name === mirrorOf(table) || table.name.namespace[0] === SYSTEM_NAMESPACE;
        if (writesThere && (await activity.isRunning())) await mirror.wait(patience.signal);
      }),
    );
    patience.abort();
    return outcomes.every(({ status }) => status === "fulfilled");
  };
  return {
    settle,
    async clearSpools(table) {
      const activity = mirrors.find(({ name }) => name === table.model.mirror?.mirror)?.activity;
      const strays = (await activity?.straySpools(lake.storage)) ?? [];
      // One that a running mirror has just written is a stray only until its commit.
      if (strays.length === 0 || !(await settle(table))) return;
      for (const url of await activity!.straySpools(lake.storage))
        if (strays.includes(url)) await lake.storage.delete(url);
    },
  };
}
