import type { StateRow } from "../catalog/index.js";
import type { TableMetadata } from "../format/index.js";

export type { Loaded, LoadOutcome } from "./files/load.js";
export type { LoadOptions } from "./files/options.js";
export type { Lookback, QueryConfig } from "./queries/config.js";
export { type QueryCondition, QueryMirror } from "./queries/query-mirror.js";

// The readers of files load on first use, so that other commands start without them.
export const filesAt: typeof import("./files/input.js").filesAt = async (...call) =>
  (await import("./files/input.js")).filesAt(...call);
export const loadFile: typeof import("./files/load.js").loadFile = async (...call) =>
  (await import("./files/load.js")).loadFile(...call);
export const receiptsInSnapshots = async (metadata: TableMetadata): Promise<StateRow[]> =>
  (await import("./files/receipts.js")).receiptsInSnapshots(metadata);
